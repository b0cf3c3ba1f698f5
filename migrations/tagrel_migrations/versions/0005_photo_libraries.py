"""Remember a folder's code page, which judgments came from sidecars, and the steps of hierarchical keywords."""

from tagrel_migrations.scripts import run_script_beside

revision = "0005"
down_revision = "0003"


def upgrade() -> None:
    run_script_beside(__file__)
