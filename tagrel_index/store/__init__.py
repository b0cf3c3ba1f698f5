"""One module for each table or view, named for it; and the connection, the schema and the private cluster."""
