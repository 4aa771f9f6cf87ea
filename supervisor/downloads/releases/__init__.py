"""What a plugin needs to import a release: the meaning of its names, and what its archives hold."""
