"""The pages, with a module for each screen. They only read: their buttons call the API."""
