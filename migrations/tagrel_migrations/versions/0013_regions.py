"""The windows of each picture, and where each annotation is seen."""

from tagrel_migrations.scripts import run_script_beside

revision = "0013"
down_revision = "0012"


def upgrade() -> None:
    run_script_beside(__file__)
