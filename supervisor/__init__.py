"""Run untrusted JavaScript plugins, one confined process each."""
