"""Plugin logs."""
