"""From an image to its vector."""
