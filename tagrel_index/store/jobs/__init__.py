"""The queue, its workers, and how the work stands."""
