"""Connecting to PostgreSQL, and running SQL with bound parameters."""

from collections.abc import Iterator, Sequence
from typing import Any, TypeAlias

import psycopg2
import sqlalchemy
from sqlalchemy import URL, Connection, Engine, create_engine, func, make_url, select, text
from sqlalchemy.exc import ArgumentError, DBAPIError

from tagrel_index.errors import InputError
from tagrel_index.settings import Settings
from tagrel_index.store.cluster import Cluster

Row: TypeAlias = sqlalchemy.Row[*tuple[Any, ...]]

# COPY goes through the driver's cursor, so its errors are not wrapped by SQLAlchemy.
DATABASE_ERRORS = (DBAPIError, psycopg2.Error)


def database_url(settings: Settings) -> URL:
    given = settings.database_url.get_secret_value() if settings.database_url else Cluster(settings.home).url
    try:
        url = make_url(given)
    except (ArgumentError, ValueError):
        url = None
    if url is None or url.get_backend_name() not in ("postgresql", "postgres"):
        raise InputError("TAGREL_DATABASE_URL must look like postgresql://user:password@host:5432/database")
    return url.set(drivername="postgresql+psycopg2")


def connect(settings: Settings) -> Engine:
    """An engine for the configured database. Nothing connects until it is used."""
    return create_engine(
        database_url(settings),
        pool_pre_ping=True,
        pool_size=10,
        hide_parameters=True,
        connect_args={"connect_timeout": 10, "fallback_application_name": "tagrel", "client_encoding": "utf8"},
    )


def autocommit(engine: Engine) -> Connection:
    """For single statements on rows that others need: a client frozen before COMMIT would hold them."""
    return engine.connect().execution_options(isolation_level="AUTOCOMMIT")


def run(db: Connection, sql: str, /, **parameters: object) -> int:
    """Run a statement, and return the number of rows that it touched."""
    return db.execute(text(sql), parameters).rowcount


def rows(db: Connection, sql: str, /, **parameters: object) -> Sequence[Row]:
    return db.execute(text(sql), parameters).all()


def column(db: Connection, sql: str, /, **parameters: object) -> list[Any]:
    return list(db.execute(text(sql), parameters).scalars())


def value(db: Connection, sql: str, /, **parameters: object) -> Any:
    """The first column of the first row, or None."""
    return db.execute(text(sql), parameters).scalar()


def call(db: Connection, function: str, *arguments: object) -> Any:
    """Call a function of tagrel's schema."""
    return db.scalar(select(getattr(func.tagrel, function)(*arguments)))


def stream(db: Connection, sql: str, /, **parameters: object) -> Iterator[Row]:
    """Rows from a server-side cursor, in flat memory."""
    yield from db.execute(text(sql), parameters, execution_options={"yield_per": 5000})


def lock(db: Connection, name: str, shared: bool = False) -> None:
    """Hold a named lock until the transaction ends. Unlike a session's lock, this works through PgBouncer."""
    function = "pg_advisory_xact_lock_shared" if shared else "pg_advisory_xact_lock"
    run(db, f"select {function}(hashtext('tagrel'), hashtext(:name))", name=name)


def is_outage(error: BaseException) -> bool:
    """Whether the connection failed, rather than the statement."""
    cause = getattr(error, "orig", error)
    code = getattr(cause, "pgcode", None)
    lost = (
        isinstance(cause, psycopg2.OperationalError | psycopg2.InterfaceError) or type(cause) is psycopg2.DatabaseError
    )
    return lost and (code is None or code.startswith(("08", "57P")))


def explain(error: BaseException) -> str:
    """A database error as one line, without the statement or the URL."""
    cause = getattr(error, "orig", error)
    diagnosis = getattr(cause, "diag", None)
    if diagnosis is not None and diagnosis.message_primary and not is_outage(error):
        parts = (diagnosis.message_primary, diagnosis.message_hint)
        return ". ".join(" ".join(part.split()) for part in parts if part)
    return "cannot reach the database: " + " ".join(str(cause).split())
