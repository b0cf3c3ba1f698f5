"""Bringing folders, tables and the demo into the database."""
