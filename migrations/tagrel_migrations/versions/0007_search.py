"""Search by keyword, phrase and likeness from SQL, and find copies."""

from tagrel_migrations.scripts import run_script_beside

revision = "0007"
down_revision = "0006"


def upgrade() -> None:
    run_script_beside(__file__)
