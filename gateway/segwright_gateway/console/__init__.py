"""The web console, and the search report that shares its code."""
