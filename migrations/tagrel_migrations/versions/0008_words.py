"""Read captions as evidence, and words by the collection's language."""

from tagrel_migrations.scripts import run_script_beside

revision = "0008"
down_revision = "0007"


def upgrade() -> None:
    run_script_beside(__file__)
