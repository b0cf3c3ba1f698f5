"""Alembic revisions, and the SQL of views, functions and triggers."""
