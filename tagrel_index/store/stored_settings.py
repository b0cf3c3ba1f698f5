"""The collection's settings, and a few counters that workers share."""

import json
from collections.abc import Mapping

from sqlalchemy import Connection

from tagrel_index.settings import CollectionSettings
from tagrel_index.store.database import rows, run, value


def read(db: Connection) -> CollectionSettings:
    return CollectionSettings.model_validate({row.name: row.value for row in rows(db, "table tagrel.settings")})


def write(db: Connection, values: Mapping[str, object]) -> None:
    run(
        db,
        "update tagrel.settings s set value = given.value from jsonb_each(:values) given where given.key = s.name",
        values=json.dumps(values),
    )


def add_missing(db: Connection, given: Mapping[str, object]) -> None:
    values = json.dumps({**CollectionSettings().model_dump(), **given})
    run(db, "insert into tagrel.settings select * from jsonb_each(:values) on conflict do nothing", values=values)


def counter(db: Connection, name: str) -> int:
    return value(db, "select value from tagrel.counters where name = :name", name=name) or 0


def set_counter(db: Connection, name: str, to: int) -> bool:
    """Returns whether the value changed."""
    sql = """
        insert into tagrel.counters as c values (:name, :to)
        on conflict (name) do update set value = :to where c.value <> :to
    """
    return run(db, sql, name=name, to=to) > 0


def bump(db: Connection, name: str) -> None:
    run(
        db,
        "insert into tagrel.counters as c values (:name, 1) on conflict (name) do update set value = c.value + 1",
        name=name,
    )
