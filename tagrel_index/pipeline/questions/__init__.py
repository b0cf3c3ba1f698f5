"""What the fronts ask that SQL alone cannot answer, because it needs vectors or models. Nothing here writes."""
