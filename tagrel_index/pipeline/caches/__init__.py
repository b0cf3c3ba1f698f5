"""What a process keeps between jobs. All of it can be thrown away, and comes back from the database."""
