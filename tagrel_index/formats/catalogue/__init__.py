"""A sheet with a row for each item: reading it without changing a cell, and writing it back."""
