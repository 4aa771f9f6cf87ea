"""For plugin authors: a new plugin, a trial run, reloading, and the pytest fixture."""
