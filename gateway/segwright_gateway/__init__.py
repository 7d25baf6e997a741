"""The HTTP API, the console, jobs and the PACS connection."""
