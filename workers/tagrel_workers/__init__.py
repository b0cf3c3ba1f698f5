"""The Celery app, its task and the dispatcher."""
