"""Tables, queries, the job queue and the private cluster."""
