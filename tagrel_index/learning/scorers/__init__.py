"""Linear scorers, and fusing and calibrating them."""
