"""Data that a confined worker cannot read for itself: locales, time zones and source maps."""
