"""The child processes that run the services."""
