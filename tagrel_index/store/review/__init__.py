"""People's judgments, and who may give them."""
