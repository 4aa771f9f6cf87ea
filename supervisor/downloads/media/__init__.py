"""Running ffmpeg: finding it, what it is told, what it reports, and its confined process."""
