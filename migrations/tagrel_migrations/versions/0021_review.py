"""Presses on cards, and the browser tab that holds a card."""

from tagrel_migrations.scripts import run_script_beside

revision = "0021"
down_revision = "0020"


def upgrade() -> None:
    run_script_beside(__file__)
