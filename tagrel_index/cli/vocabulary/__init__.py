"""The tags, and how they relate to each other."""
