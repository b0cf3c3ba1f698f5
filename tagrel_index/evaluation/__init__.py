"""Measures models against ground truth, beside the baselines and the papers' experiments."""
