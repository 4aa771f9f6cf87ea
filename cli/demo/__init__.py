"""`hookctl demo`: the main job, played out on loopback."""
