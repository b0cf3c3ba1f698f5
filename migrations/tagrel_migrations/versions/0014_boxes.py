"""The boxes that reviewers draw."""

from tagrel_migrations.scripts import run_script_beside

revision = "0014"
down_revision = "0013"


def upgrade() -> None:
    run_script_beside(__file__)
