"""Connecting to PostgreSQL, and running SQL with bound parameters."""

import errno
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache
from itertools import starmap
from typing import Any, TypeVar

import psycopg2
import psycopg2.errors
from sqlalchemy import URL, Connection, Engine, create_engine, event, func, make_url, select, text
from sqlalchemy.exc import ArgumentError, DBAPIError

from tagrel_index.errors import InputError
from tagrel_index.settings import Settings
from tagrel_index.store.database.cluster import Cluster

Row = TypeVar("Row")

# COPY goes through the driver's cursor, so its errors are not wrapped by SQLAlchemy.
DATABASE_ERRORS = (DBAPIError, psycopg2.Error)

# Finding a statement's parameters takes about as long as sending it.
_statement = lru_cache(1024)(text)


def database_url(settings: Settings) -> URL:
    given = settings.database_url.get_secret_value() if settings.database_url else Cluster(settings.home).url
    return _checked_url(given, "TAGREL_DATABASE_URL")


def _checked_url(given: str | URL, variable: str) -> URL:
    try:
        url = make_url(given)
    except (ArgumentError, ValueError):
        url = None
    if url is None or url.get_backend_name() not in ("postgresql", "postgres"):
        raise InputError(f"{variable} must look like postgresql://user:password@host:5432/database")
    return url.set(drivername="postgresql+psycopg2")


def connect(settings: Settings, connections: int = 10) -> Engine:
    """An engine for the configured database, which never opens more than `connections`, and none until it is used."""
    return _engine(database_url(settings), connections)


def connect_replica(settings: Settings, connections: int = 10) -> Engine | None:
    """The same for the read replica, if the settings name one."""
    given = settings.replica_url
    return _engine(_checked_url(given.get_secret_value(), "TAGREL_REPLICA_URL"), connections) if given else None


def _engine(url: URL, connections: int) -> Engine:
    engine = create_engine(
        url,
        pool_pre_ping=True,
        pool_size=connections,
        max_overflow=0,
        hide_parameters=True,
        connect_args={"connect_timeout": 10, "fallback_application_name": "tagrel", "client_encoding": "utf8"},
    )
    event.listen(engine, "checkout", _end_autocommit)
    return engine


def _end_autocommit(driver: Any, *_: object) -> None:
    driver.autocommit = False


def connection_limits(db: Connection) -> tuple[int, int | None]:
    """The server's limit, and that of this role or database if one is set."""
    sql = """
        select least(nullif(rolconnlimit, -1), nullif(datconnlimit, -1)) from pg_roles, pg_database
        where rolname = current_user and datname = current_database()
    """
    return int(value(db, "show max_connections")), value(db, sql)


def public_url(engine: Engine) -> str:
    """The URL for psql and other programs, without its password."""
    return str(engine.url._replace(drivername="postgresql", password=None).difference_update_query(["password"]))


def autocommit(engine: Engine) -> Connection:
    """A connection that commits each statement at once, so that a frozen client cannot keep rows locked.

    The engine must come from `connect`, which undoes this for the next user. SQLAlchemy's own AUTOCOMMIT level is not
    used, because undoing it asks the server. If the server is gone just then, the pool loses that connection for good.
    """
    db = engine.connect()
    driver: Any = db.connection.driver_connection
    driver.autocommit = True
    return db


def is_autocommit(db: Connection) -> bool:
    driver: Any = db.connection.driver_connection
    return bool(driver.autocommit)


def run(db: Connection, sql: str, /, **parameters: object) -> int:
    """Run a statement, and return the number of rows that it touched."""
    return db.execute(_statement(sql), parameters).rowcount


def rows(db: Connection, kind: Callable[..., Row], sql: str, /, **parameters: object) -> list[Row]:
    """The rows as instances of `kind`. The query's columns must have the names of its fields."""
    found = db.execute(_statement(sql), parameters)
    names = list(found.keys())
    return [kind(**dict(zip(names, row, strict=True))) for row in found.all()]


def first(db: Connection, kind: Callable[..., Row], sql: str, /, **parameters: object) -> Row | None:
    return next(iter(rows(db, kind, sql, **parameters)), None)


def pairs(db: Connection, sql: str, /, **parameters: object) -> dict[Any, Any]:
    """A dictionary from each row's first column to its second."""
    return {row[0]: row[1] for row in db.execute(_statement(sql), parameters).all()}


def column(db: Connection, sql: str, /, **parameters: object) -> list[Any]:
    return list(db.execute(_statement(sql), parameters).scalars().all())


def value(db: Connection, sql: str, /, **parameters: object) -> Any:
    """The first column of the first row, or None."""
    return db.execute(_statement(sql), parameters).scalar()


def call(db: Connection, function: str, *arguments: object) -> Any:
    """Call a function of tagrel's schema."""
    return db.scalar(select(getattr(func.tagrel, function)(*arguments)))


def array_literal(numbers: Iterable[float]) -> str:
    """The driver would write a list as an expression with a term for each number, which is slow to parse."""
    return "{" + ",".join(map(str, numbers)) + "}"


def stream(db: Connection, kind: Callable[..., Row], sql: str, /, **parameters: object) -> Iterator[Row]:
    """Rows from a server-side cursor, in flat memory. The query's columns are in the order of `kind`'s fields."""
    yield from starmap(kind, db.execute(_statement(sql), parameters, execution_options={"yield_per": 5000}))


def lock(db: Connection, name: str, shared: bool = False) -> None:
    """Hold a named lock until the transaction ends. It is the same lock as tagrel._lock takes, but needs no schema."""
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


def is_disk_full(error: BaseException) -> bool:
    """Whether the database's disk, or this machine's, has no room."""
    cause = getattr(error, "orig", error)
    return isinstance(cause, psycopg2.errors.DiskFull) or getattr(cause, "errno", None) in (errno.ENOSPC, errno.EDQUOT)


def explain(error: BaseException) -> str:
    """A database error as one line, without the statement or the URL."""
    cause = getattr(error, "orig", error)
    diagnosis = getattr(cause, "diag", None)
    if diagnosis is not None and diagnosis.message_primary and not is_outage(error):
        parts = (diagnosis.message_primary, diagnosis.message_hint)
        return ". ".join(" ".join(part.split()) for part in parts if part)
    return "cannot reach the database: " + " ".join(str(cause).split())
