"""tagrel.feature_sets. How a set moves between its states is in 20_releases.sql."""

from typing import Any, Literal, NamedTuple

from sqlalchemy import Connection

from tagrel_index.errors import InputError
from tagrel_index.store.database.connection import rows, run, value


class StoredSet(NamedTuple):
    id: int
    token: str
    name: str
    identity: str
    state: Literal["active", "filling", "learning"]
    width: int | None

    @property
    def from_user(self) -> bool:
        return is_from_user(self.name)


def is_from_user(name: str) -> bool:
    return name.partition(":")[0] == "vectors"


def all_sets(db: Connection) -> list[StoredSet]:
    """The active set, then the next one if the features are being changed."""
    sql = """
        select id, token::text, name, identity, state, width from tagrel.feature_sets
        where state <> 'retired' order by state <> 'active'
    """
    return rows(db, StoredSet, sql)


def active(db: Connection) -> StoredSet | None:
    return next(iter(all_sets(db)), None)


def active_set(db: Connection) -> StoredSet:
    """The active set, for a question that needs its vectors."""
    stored = active(db)
    if stored is None or stored.width is None:
        raise InputError("no image has been described yet. Run `tagrel index FOLDER` first.")
    return stored


def newest(db: Connection) -> StoredSet | None:
    """The set that the settings ask for, whether or not it is active yet."""
    return next(reversed(all_sets(db)), None)


def for_training(db: Connection) -> StoredSet | None:
    """The next set once every image has its vector, and until then the active one."""
    return next((stored for stored in reversed(all_sets(db)) if stored.state != "filling"), None)


def create(db: Connection, name: str, identity: str, state: Literal["active", "filling"]) -> None:
    run(
        db,
        """
        insert into tagrel.feature_sets (name, identity, state) values (:name, :identity, :state) on conflict do nothing
        """,
        name=name,
        identity=identity,
        state=state,
    )


def rename(db: Connection, set_id: int, name: str) -> None:
    run(db, "update tagrel.feature_sets set name = :name where id = :id and name <> :name", id=set_id, name=name)


def fitted(db: Connection, set_id: int, part: Literal["codebook", "grid"]) -> bytes | None:
    found = value(db, f"select {part} from tagrel.feature_sets where id = :id", id=set_id)
    return None if found is None else bytes(found)


def fix(db: Connection, set_id: int, part: Literal["codebook", "grid", "width"], to: bytes | int) -> Any:
    """Set a part for good, and return it. When two workers race, the first one wins."""
    sql = f"update tagrel.feature_sets set {part} = coalesce({part}, :to) where id = :id returning {part}"
    return value(db, sql, id=set_id, to=to)
