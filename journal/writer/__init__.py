"""The one writer thread, and the authority it checks."""
