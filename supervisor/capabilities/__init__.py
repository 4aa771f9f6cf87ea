"""What a guest may ask of the host, a module per capability."""
