"""tagrel learns a collection's own image tags from noisy evidence, and answers in SQL."""
