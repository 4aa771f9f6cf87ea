"""The web console, with its health checks and metrics: an ASGI app over the public API."""
