"""The user's own sheet of items."""
