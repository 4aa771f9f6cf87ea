"""Outbound HTTP and the network policy."""
