"""The plugin manifest."""
