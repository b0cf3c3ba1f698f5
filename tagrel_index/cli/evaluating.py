"""`evaluate`."""

COMMANDS = ()
