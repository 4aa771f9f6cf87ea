"""One module per hookctl command."""
