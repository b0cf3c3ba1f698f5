"""One step per kind of job, and what the fronts ask for: read the store, call the maths, write the store."""
