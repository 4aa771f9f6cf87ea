"""Downloaders' reports: from the inbox to a finished task."""
