"""For plugin authors: `try`, `dev` and the pytest fixture."""
