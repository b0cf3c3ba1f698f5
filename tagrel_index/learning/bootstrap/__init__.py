"""The papers' method: relevant positives and Negative Bootstrap."""
