"""From evidence to one compressed, calibrated model per tag."""
