"""The `tagrel` command. Commands import what they need when they run, so that `--help` and `status` start fast."""

from tagrel_index.cli.root import main

__all__ = ["main"]
