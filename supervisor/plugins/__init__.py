"""Installing plugins and changing what they may do."""
