"""What the guest SDK needs at once and the engine lacks, done inside the confined worker.

A confined worker can import nothing, so each module here imports all that it may come to need.
"""
