"""Settings: the home's hookrun.toml, overridden key by key."""
