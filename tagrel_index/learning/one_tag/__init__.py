"""From one tag's examples to its scorer."""
