"""Simulated collections and logs, for the demo, the tests and the benchmarks."""
