"""The web console, and the search report that shares its code."""

from segwright_gateway.console.routes import blueprint

__all__ = ["blueprint"]
