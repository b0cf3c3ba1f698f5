"""One step for each kind of job: read the store, call the maths, and write the result as the job finishes."""
