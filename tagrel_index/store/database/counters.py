"""tagrel.counters: a few numbers that workers share."""

from sqlalchemy import Connection

from tagrel_index.store.database.connection import run, value


def read(db: Connection, name: str) -> int:
    return value(db, "select value from tagrel.counters where name = :name", name=name) or 0


def write(db: Connection, name: str, to: int) -> bool:
    """Returns whether the value changed."""
    sql = """
        insert into tagrel.counters as c values (:name, :to)
        on conflict (name) do update set value = :to where c.value <> :to
    """
    return run(db, sql, name=name, to=to) > 0


def bump(db: Connection, name: str, by: int = 1) -> None:
    sql = "insert into tagrel.counters as c values (:name, :by) on conflict (name) do update set value = c.value + :by"
    run(db, sql, name=name, by=by)
