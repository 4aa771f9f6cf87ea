"""The journaled file commit and its recovery."""
