"""The four hooks of a download: what each is given, and what its answer may change."""
