"""tagrel.releases, entries and ranges, as scoring sees them. How they move is in 20_releases.sql."""

from collections.abc import Collection, Sequence
from typing import Literal, NamedTuple

from sqlalchemy import Connection

from tagrel_index.settings import CollectionSettings
from tagrel_index.store.database.connection import first, lock, pairs, rows, value


class Entry(NamedTuple):
    id: int
    release_id: int | None
    state: Literal["early", "staged", "active", "replaced"]
    floor: float
    suspect_below: float
    tag_id: int
    name: str
    field: str | None
    ancestors: list[str]
    family: str
    """The same for the entries whose probabilities depend on each other, and empty for one that stands alone."""
    model_id: int
    feature_set_id: int
    damaged: bool
    may_doubt: bool
    """A model that leans on its name is too cautious to doubt an owner."""
    written_odds: float
    exceptions: float
    size: int
    """Of the model's blob, in bytes."""
    is_term: bool
    restricted: bool


class Range(NamedTuple):
    id: int
    release_id: int
    first_image: int
    last_image: int
    annotates_all: bool


def keep_from_switching(db: Connection) -> None:
    """Until this transaction ends, no entry is staged, becomes active or is replaced."""
    lock(db, "switch", shared=True)


def entries(db: Connection) -> list[Entry]:
    """All of them, in the order of their models."""
    sql = """
        select e.id, release_id, e.state, floor, e.tag_id, t.name, field, ancestors, family, model_id, feature_set_id,
            damaged, octet_length(blob) as size, visual and quality is not null as may_doubt, written_odds,
            coalesce(e.suspect_below, (select suspect_below from tagrel._settings)) as suspect_below,
            coalesce((details -> 'exceptions')::float8, 0) as exceptions,
            t.term_id is not null as is_term, t.restricted_to is not null as restricted
        from tagrel.entries e join tagrel.models m on m.id = model_id join tagrel.tags t on t.id = e.tag_id
        order by model_id, e.id
    """
    return rows(db, Entry, sql)


def in_service(db: Connection) -> list[Entry]:
    """The active entries whose models can be read."""
    return [entry for entry in entries(db) if entry.state == "active" and not entry.damaged]


def begin_early_entries(db: Connection) -> dict[int, list[int]]:
    """Add the early entries that are due, and return the images that each is to score. See 22_early_scores.sql."""
    return pairs(db, "select * from tagrel._begin_early_entries()")


def with_families(entries: Sequence[Entry], model_ids: Collection[int]) -> list[Entry]:
    """The entries of these models, and those that their probabilities depend on."""
    families = {entry.family for entry in entries if entry.model_id in model_ids} - {""}
    return [entry for entry in entries if entry.model_id in model_ids or entry.family in families]


def selection_in_force(db: Connection) -> CollectionSettings:
    """The settings that choose annotations, as of the last switch. The other fields have their defaults."""
    return CollectionSettings.model_validate(value(db, "select selection from tagrel._release_in_force") or {})


def open_range(db: Connection, range_id: int) -> Range | None:
    """None if it is done, or its release was given up."""
    sql = """
        select r.id, release_id, first_image, last_image, annotates_all
        from tagrel.ranges r join tagrel.releases on releases.id = release_id where r.id = :id and not done
    """
    return first(db, Range, sql, id=range_id)
