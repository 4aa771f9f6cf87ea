"""Adapters for downloaders, and the commands that look after their reports."""
