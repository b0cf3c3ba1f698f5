"""Files with several pictures: the pages of a TIFF or PDF, and the scenes of a clip or an animation."""
