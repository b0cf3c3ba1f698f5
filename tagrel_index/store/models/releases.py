"""tagrel.releases, entries and ranges, as scoring sees them. How they move is in 20_releases.sql."""

from collections.abc import Collection, Sequence
from datetime import datetime
from typing import Literal, NamedTuple

from sqlalchemy import Connection

from tagrel_index.settings import CollectionSettings
from tagrel_index.store.database.connection import first, lock, rows, value


class Entry(NamedTuple):
    id: int
    release_id: int
    state: Literal["staged", "active", "replaced", "dropped"]
    ended_by: int | None
    """The release that deletes the scores of a replaced or dropped entry."""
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
    visual: bool
    may_doubt: bool
    """A model that leans on its name is too cautious to doubt an owner."""
    written_odds: float
    exceptions: float
    size: int
    """Of the model's blob, in bytes."""
    is_term: bool
    restricted: bool

    @property
    def side(self) -> str:
        """Entries depend on each other only within one side. A family's members may enter service apart."""
        return self.state + self.family


class Range(NamedTuple):
    id: int
    release_id: int
    first_image: int
    last_image: int
    annotates_all: bool
    is_short: bool
    opened_at: datetime


def keep_from_switching(db: Connection) -> None:
    """Until this transaction ends, no entry is staged, becomes active or is replaced."""
    lock(db, "switch", shared=True)


def entries(db: Connection, release_id: int | None = None) -> list[Entry]:
    """All of them, or those of one release, in the order of their models."""
    sql = """
        select e.id, release_id, e.state, floor, e.tag_id, t.name, field, ancestors, family, model_id, feature_set_id,
            ended_by, damaged, visual, octet_length(blob) as size,
            visual and quality is not null as may_doubt, written_odds,
            coalesce(e.suspect_below, (select suspect_below from tagrel._settings)) as suspect_below,
            coalesce((details -> 'exceptions')::float8, 0) as exceptions,
            t.term_id is not null as is_term, t.restricted_to is not null as restricted
        from tagrel.entries e join tagrel.models m on m.id = model_id join tagrel.tags t on t.id = e.tag_id
        where :release is null or release_id = :release order by model_id, e.id
    """
    return rows(db, Entry, sql, release=release_id)


def digest_of_entries(db: Connection) -> int | None:
    """It changes whenever a row that `entries` reads is written."""
    sql = """
        select bit_xor(hashtextextended(concat_ws(' ', e.xmin, m.xmin, t.xmin), e.id))
        from tagrel.entries e join tagrel.models m on m.id = model_id join tagrel.tags t on t.id = e.tag_id
    """
    digest: int | None = value(db, sql)
    return digest


def in_service(db: Connection) -> list[Entry]:
    """The active entries whose models can be read."""
    return [entry for entry in entries(db) if entry.state == "active" and not entry.damaged]


def with_families(entries: Sequence[Entry], model_ids: Collection[int]) -> list[Entry]:
    """The entries of these models, and those that their probabilities depend on."""
    families = {entry.family for entry in entries if entry.model_id in model_ids} - {""}
    return [entry for entry in entries if entry.model_id in model_ids or entry.family in families]


def selection_in_force(db: Connection) -> CollectionSettings:
    """The settings that choose annotations, as of the last switch. The other fields have their defaults."""
    return CollectionSettings.model_validate(value(db, "select selection from tagrel._release_in_force") or {})


def chooses_from_stored(db: Connection) -> bool:
    """Whether annotations follow from the stored pairs. Those from before an upgrade lack their owner chances."""
    sql = "select selection ->> 'selector' = 'expected-f' and not selection ? 'upgraded' from tagrel._release_in_force"
    return bool(value(db, sql))


def open_range(db: Connection, range_id: int) -> Range | None:
    """None if it is done, or its release was given up."""
    sql = """
        select r.id, release_id, first_image, last_image, annotates_all, is_short, opened_at
        from tagrel.ranges r join tagrel.releases on releases.id = release_id where r.id = :id and not done
    """
    return first(db, Range, sql, id=range_id)
