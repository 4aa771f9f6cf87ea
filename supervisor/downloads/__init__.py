"""Downloads, an application of the core: tasks, their four hooks, ingest, files and ffmpeg."""
