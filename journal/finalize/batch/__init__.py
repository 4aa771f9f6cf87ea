"""Many files as one commit: a plan that plugins made file by file, or an undo."""
