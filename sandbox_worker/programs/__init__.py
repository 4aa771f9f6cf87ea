"""Programs that run a library for the supervisor, which can then stop it at any moment."""
