"""The review pages and the HTTP API. The pages read the store as the API does, and write through the API."""
