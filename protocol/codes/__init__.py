"""Stable error codes, a module per area. Our own start with `host.`."""
