"""The user's own sheet."""

from tagrel_migrations.scripts import run_script_beside

revision = "0016"
down_revision = "0015"


def upgrade() -> None:
    run_script_beside(__file__)
