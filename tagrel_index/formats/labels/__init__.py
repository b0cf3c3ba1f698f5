"""Files of evidence, and lists of tags."""
