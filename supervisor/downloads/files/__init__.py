"""The files of a task that plugins may touch: the download, and what ffmpeg stages for it."""
