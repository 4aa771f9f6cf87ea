"""Sandboxes: the runtime's workers, confinement and deadlines, with no home and no plugin."""
