"""Giving results back as files."""
