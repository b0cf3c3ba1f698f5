"""What the revisions share."""

from pathlib import Path

from alembic import op


def run_script_beside(revision_file: str) -> None:
    """Run the SQL file that has the revision's name."""
    script = Path(revision_file).with_suffix(".sql").read_text(encoding="utf-8")
    op.get_bind().exec_driver_sql(script, execution_options={"no_parameters": True})
