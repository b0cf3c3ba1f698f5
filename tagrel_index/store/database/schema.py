"""Installing, upgrading and checking the schema."""

import logging
from pathlib import Path

from sqlalchemy import Connection, Engine

import tagrel_migrations
from tagrel_index.errors import SetupError
from tagrel_index.settings import Settings
from tagrel_index.store.database import stored_settings
from tagrel_index.store.database.cluster import OLDEST_VERSION, Cluster
from tagrel_index.store.database.connection import column, connect, lock, run, value

log = logging.getLogger(__name__)

MIGRATIONS = Path(tagrel_migrations.__file__).parent
# Read from the file names, because importing Alembic would slow every command.
REVISIONS = sorted(script.name.split("_")[0] for script in (MIGRATIONS / "versions").glob("[0-9]*.py"))


def reach_server(settings: Settings) -> Engine:
    """Start the private cluster if it is in use. The schema is left as it is."""
    if settings.database_url is None:
        Cluster(settings.home).start()
    return connect(settings)


def open_database(settings: Settings) -> Engine:
    """The database, with its schema checked. A shared one is upgraded only on request."""
    engine = reach_server(settings)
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
    revisions: list[str] = column(db, "select version_num from tagrel.alembic_version")
    if len(revisions) != 1:
        raise SetupError(half_restored(f"it claims {len(revisions)} revisions"))
    [revision] = revisions
    if revision not in REVISIONS:
        raise SetupError(
            f"the database has schema {revision}, newer than this tagrel's {REVISIONS[-1]}. Upgrade tagrel."
        )
    return revision


def half_restored(sign: str) -> str:
    return (
        f"the schema looks half restored: {sign}. Loading a dump over an existing schema loses rows. "
        "Restore it into an empty database, or with `tagrel db restore --replace`."
    )


# Each query is true of a schema whose restore was cut short, or that a dump was loaded into.
_SIGNS_OF_DAMAGE = {
    "a dump of another database was loaded into it": "select count(*) <> 1 from tagrel.installation",
    "it has scores and no models": "select exists (table tagrel.scores) and not exists (table tagrel.models)",
    "it has evidence from clicks and no clicks": """
        select exists (select from tagrel.tag_surveys where clicked > 0) and not exists (table tagrel.clicks)
            and not exists (table tagrel.jobs) and not exists (table tagrel.unsurveyed_images)
    """,
    "some of its triggers or foreign keys are missing": """
        select exists (
            select from unnest('{user_tags,clicks,search_results,judgments,user_vectors,vectors}'::text[]) name,
                to_regclass('tagrel.' || name) owner
            where not exists (select from pg_constraint where conrelid = owner and contype = 'f')
               or name <> 'vectors'
                  and (select count(*) from pg_trigger where tgrelid = owner and tgname ^@ 'follow') < 4)
    """,
}


def sign_of_damage(db: Connection) -> str | None:
    return next((sign for sign, query in _SIGNS_OF_DAMAGE.items() if value(db, query)), None)


def upgrade(engine: Engine, settings: Settings) -> None:
    """Apply the missing revisions and the current views and functions, in one transaction, under a lock."""
    from alembic import command
    from alembic.config import Config

    with engine.begin() as db:
        _check_server(db)
        lock(db, "migrate")
        # Waiting for a table would queue the application's own statements behind ours.
        run(db, "set local lock_timeout = '15s'")
        revision = installed_revision(db)
        if value(db, "select to_regnamespace('tagrel')") is None:
            run(db, "create schema tagrel")
        config = Config(attributes={"connection": db})
        config.set_main_option("script_location", str(MIGRATIONS).replace("%", "%%"))
        if revision != REVISIONS[-1]:
            _mention_subscribers(db)
            _run_script(db, MIGRATIONS / "clear.sql")
        for later in REVISIONS[REVISIONS.index(revision) + 1 if revision else 0 :]:
            # A revision may update the tables of the one before, which a publication allows only after this.
            _run_script(db, MIGRATIONS / "replaceable" / "database" / "80_replication.sql")
            command.upgrade(config, later)
        for script in sorted((MIGRATIONS / "replaceable").glob("*/*.sql"), key=lambda script: script.name):
            _run_script(db, script)
        stored_settings.add_missing(db, settings.asked_of_collection() if revision is None else {})


def _mention_subscribers(db: Connection) -> None:
    if value(db, "select exists (select from pg_publication where puballtables)"):
        log.warning(
            "this database publishes all its tables, and a subscriber pauses until it has tagrel's as they are now. "
            "Run `tagrel db upgrade` on each subscriber too"
        )


def analyze(db: Connection) -> None:
    """Give the planner its statistics, which a dump does not hold."""
    for table in column(db, "select format('tagrel.%I', tablename) from pg_tables where schemaname = 'tagrel'"):
        run(db, f"analyze {table}")


def _run_script(db: Connection, script: Path) -> None:
    db.exec_driver_sql(script.read_text(encoding="utf-8"), execution_options={"no_parameters": True})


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
