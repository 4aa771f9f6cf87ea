"""Each public operation, declared once."""
