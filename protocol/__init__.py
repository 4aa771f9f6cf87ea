"""What both sides of a boundary agree on: messages, limits, rules. No I/O."""
