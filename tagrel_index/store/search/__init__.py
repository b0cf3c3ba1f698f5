"""Finding images, and their copies."""
