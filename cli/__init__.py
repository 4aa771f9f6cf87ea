"""hookctl: parse, call the public API, print."""
