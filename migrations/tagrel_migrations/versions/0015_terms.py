"""The thesaurus."""

from tagrel_migrations.scripts import run_script_beside

revision = "0015"
down_revision = "0014"


def upgrade() -> None:
    run_script_beside(__file__)
