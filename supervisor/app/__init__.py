"""What an application declares, and its side of a run. It needs neither asyncio nor a home."""
