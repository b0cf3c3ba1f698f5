"""Alembic's entry point. `tagrel_index.store.database.schema` supplies the connection, its lock and its transaction."""

from alembic import context

context.configure(connection=context.config.attributes["connection"], version_table_schema="tagrel")
context.run_migrations()
