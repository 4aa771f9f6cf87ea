"""Lanes, call chains, the plugin lifecycle and the policy barrier."""
