"""Learning all the values of a field together."""
