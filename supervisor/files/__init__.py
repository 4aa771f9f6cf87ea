"""A plugin's private folder, and the file work that other capabilities share with it."""
