"""The step that brings the vocabulary and its evidence up to date."""
