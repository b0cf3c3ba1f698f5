"""Smaller scores, and releases that write only what changed."""

from tagrel_migrations.scripts import run_script_beside

revision = "0020"
down_revision = "0019"


def upgrade() -> None:
    run_script_beside(__file__)
