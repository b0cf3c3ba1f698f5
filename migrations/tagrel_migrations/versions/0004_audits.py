"""Add audits, and who gave each judgment."""

from tagrel_migrations.scripts import run_script_beside

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    run_script_beside(__file__)
