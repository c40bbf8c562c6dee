"""What happens to a file once it is chosen: its release, and how it does in the field."""
