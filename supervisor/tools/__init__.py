"""One tool for each job that every part has: blocking work, taking turns, waking, pacing."""
