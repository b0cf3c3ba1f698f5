"""The application's tables that tagrel follows."""
