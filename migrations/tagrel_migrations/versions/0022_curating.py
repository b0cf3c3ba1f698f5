"""Images that a person has said are no copies."""

from tagrel_migrations.scripts import run_script_beside

revision = "0022"
down_revision = "0021"


def upgrade() -> None:
    run_script_beside(__file__)
