"""Files to rows and rows to files. Everything streams, and nothing here knows the database."""
