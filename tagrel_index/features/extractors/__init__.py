"""One file per extractor. Each file lists its own in `EXTRACTORS`, by name, and is found from there."""
