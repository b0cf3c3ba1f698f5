"""tagrel.settings: the collection's settings."""

import json
from collections.abc import Mapping

from sqlalchemy import Connection

from tagrel_index.settings import CollectionSettings
from tagrel_index.store.database.connection import pairs, run


def read(db: Connection) -> CollectionSettings:
    return CollectionSettings.model_validate(pairs(db, "table tagrel.settings"))


def write(db: Connection, values: Mapping[str, object]) -> None:
    run(
        db,
        "update tagrel.settings s set value = given.value from jsonb_each(:values) given where given.key = s.name",
        values=json.dumps(values),
    )


def add_missing(db: Connection, given: Mapping[str, object]) -> None:
    values = json.dumps({**CollectionSettings().model_dump(), **given})
    run(db, "insert into tagrel.settings select * from jsonb_each(:values) on conflict do nothing", values=values)
