"""Imported ahead of time by the scheduler. The verdict is put together in `judge`."""
