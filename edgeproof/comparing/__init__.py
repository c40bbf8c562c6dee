"""What `compare` and `diff` do: read two results, hold them together, and say what differs."""
