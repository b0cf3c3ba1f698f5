"""A folder for each subject, and in it a module for each table or view."""
