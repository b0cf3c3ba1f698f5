"""Make a release a row, and part what people decided about a tag from what tagrel worked out."""

from tagrel_migrations.scripts import run_script_beside

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    run_script_beside(__file__)
