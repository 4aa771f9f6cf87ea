"""Crash drills that users run on their own machines and volumes."""
