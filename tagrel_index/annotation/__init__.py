"""From scores to the tags that an image is given."""
