"""The audit: read every image, make the missing splits, and find leaks and shortcuts. `run` has the steps."""
