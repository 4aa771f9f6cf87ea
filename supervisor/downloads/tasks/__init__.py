"""A task from its request to its terminal state."""
