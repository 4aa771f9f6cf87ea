"""The files that plugins may touch: their own folder, the task's artifact, staged output."""
