"""The pages and scenes of a file."""

from tagrel_migrations.scripts import run_script_beside

revision = "0017"
down_revision = "0016"


def upgrade() -> None:
    run_script_beside(__file__)
