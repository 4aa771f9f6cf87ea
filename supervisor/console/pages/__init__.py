"""A module for each part of the console: what its pages show, and what their buttons do."""
