"""A compressed model, its stored form, and scoring many images against many models."""
