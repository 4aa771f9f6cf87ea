"""At-least-once delivery of post-hooks and queued commands."""
