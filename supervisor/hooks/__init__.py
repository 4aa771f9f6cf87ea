"""Choosing plugins for a hook, and running them in order."""
