"""Feature sets, models, and how they enter service."""
