"""Add fields, items, the hierarchy of tags, and corrections for suspects."""

from tagrel_migrations.scripts import run_script_beside

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    run_script_beside(__file__)
