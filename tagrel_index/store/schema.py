"""Installing, upgrading and checking the schema."""

from pathlib import Path

from sqlalchemy import Connection, Engine

import tagrel_migrations
from tagrel_index.errors import SetupError
from tagrel_index.settings import Settings
from tagrel_index.store import stored_settings
from tagrel_index.store.cluster import OLDEST_VERSION, Cluster
from tagrel_index.store.database import connect, lock, run, value

MIGRATIONS = Path(tagrel_migrations.__file__).parent
# Read from the file names, because importing Alembic would slow every command.
REVISIONS = sorted(script.name.split("_")[0] for script in (MIGRATIONS / "versions").glob("[0-9]*.py"))


def open_database(settings: Settings) -> Engine:
    """Start the private cluster if it is in use, and check the schema. A shared one is upgraded only on request."""
    if settings.database_url is None:
        Cluster(settings.home).start()
    engine = connect(settings)
    with engine.connect() as db:
        _check_server(db)
        revision = installed_revision(db)
    if revision != REVISIONS[-1]:
        if revision is not None and settings.database_url is not None:
            raise SetupError(f"the database has schema {revision}, older than this tagrel. Run `tagrel db upgrade`.")
        upgrade(engine, settings)
    return engine


def installed_revision(db: Connection) -> str | None:
    if value(db, "select to_regclass('tagrel.alembic_version')") is None:
        return None
    revision: str = value(db, "select version_num from tagrel.alembic_version")
    if revision not in REVISIONS:
        raise SetupError(
            f"the database has schema {revision}, newer than this tagrel's {REVISIONS[-1]}. Upgrade tagrel."
        )
    return revision


def upgrade(engine: Engine, settings: Settings) -> None:
    """Apply the missing revisions and the current views and functions, in one transaction, under a lock."""
    from alembic import command
    from alembic.config import Config

    with engine.begin() as db:
        _check_server(db)
        lock(db, "migrate")
        # Waiting for a table would queue the application's own statements behind ours.
        run(db, "set local lock_timeout = '15s'")
        fresh = installed_revision(db) is None
        if value(db, "select to_regnamespace('tagrel')") is None:
            run(db, "create schema tagrel")
        config = Config(attributes={"connection": db})
        config.set_main_option("script_location", str(MIGRATIONS).replace("%", "%%"))
        command.upgrade(config, "head")
        for script in sorted((MIGRATIONS / "replaceable").glob("*.sql")):
            db.exec_driver_sql(script.read_text(encoding="utf-8"), execution_options={"no_parameters": True})
        stored_settings.add_missing(db, settings.asked_of_collection() if fresh else {})


def _check_server(db: Connection) -> None:
    if int(value(db, "show server_version_num")) < OLDEST_VERSION * 10_000:
        raise SetupError(f"tagrel needs PostgreSQL {OLDEST_VERSION} or later, not {value(db, 'show server_version')}.")
    if value(db, "show server_encoding") != "UTF8" or not value(db, """select to_regcollation('"und-x-icu"')"""):
        raise SetupError("tagrel needs a database with encoding UTF8, on a server that was built with ICU.")
    if value(db, "show default_transaction_isolation") != "read committed":
        raise SetupError(
            "tagrel's queue needs PostgreSQL's usual isolation. For the role that tagrel logs in as, run: "
            "alter role current_user set default_transaction_isolation = 'read committed'"
        )
