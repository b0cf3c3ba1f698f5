"""Connections, the private cluster, the schema, backups and binary COPY."""
