"""Which images show which tags."""
