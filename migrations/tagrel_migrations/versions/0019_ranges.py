"""Search over the workers' ranges."""

from tagrel_migrations.scripts import run_script_beside

revision = "0019"
down_revision = "0018"


def upgrade() -> None:
    run_script_beside(__file__)
