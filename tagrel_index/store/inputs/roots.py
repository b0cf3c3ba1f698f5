"""tagrel.roots: the places that workers may read. An imported folder is one, and has a name."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from sqlalchemy import Connection

from tagrel_index.store.database.connection import column, first, rows, run, value
from tagrel_index.store.inputs import files, images


class Choices(NamedTuple):
    """How a folder is imported. Each is a column of tagrel.roots, and holds until a flag changes it."""

    exclude: Sequence[str] = ()
    keywords: bool = True
    folder_tags: bool = False
    copy: bool = False
    encoding: str | None = None
    list_separator: str | None = None


class Root(NamedTuple):
    location: str
    name: str | None


_CHOICES = ", ".join(Choices._fields)


def name_of(db: Connection, location: str) -> str | None:
    found: str | None = value(db, "select name from tagrel.roots where location = :location", location=location)
    return found


def location_of(db: Connection, name: str) -> str | None:
    found: str | None = value(db, "select location from tagrel.roots where name = :name", name=name)
    return found


def register(db: Connection, name: str, location: str, chosen: Choices) -> None:
    """Store an imported folder, which may have moved. Nothing is written if it is stored just so."""
    run(db, "delete from tagrel.roots where name = :name and location <> :location", name=name, location=location)
    columns = ("name", *Choices._fields)
    given, stored = (", ".join(f"{prefix}{column}" for column in columns) for prefix in ("excluded.", "r."))
    run(
        db,
        f"""
        insert into tagrel.roots as r (location, name, {_CHOICES})
        values (:location, {", ".join(f":{column}" for column in columns)})
        on conflict (location) do update set (name, {_CHOICES}) = ({given}) where ({stored}) is distinct from ({given})
        """,
        name=name,
        location=location,
        **chosen._replace(exclude=list(chosen.exclude))._asdict(),
    )


def choices(db: Connection, name: str | None) -> Choices:
    """Those of the imported folder, or the defaults if there is none of this name."""
    return first(db, Choices, f"select {_CHOICES} from tagrel.roots where name = :name", name=name) or Choices()


def remove_folder(db: Connection, location: str) -> bool:
    """Remove an imported folder and its images; False if there is none at this location."""
    name = value(db, "delete from tagrel.roots where location = :location returning name", location=location)
    if name is not None:
        images.delete(db, files.known(db, name))
    return name is not None


def allow(db: Connection, locations: Collection[str]) -> None:
    run(db, "select tagrel.allow_root(place) from unnest(cast(:places as text[])) place", places=list(locations))


def disallow(db: Connection, location: str) -> bool:
    return run(db, "delete from tagrel.roots where location = :location", location=location) > 0


def listed(db: Connection) -> list[Root]:
    return rows(db, Root, "select location, name from tagrel.roots order by 1")


def among(db: Connection, locations: Collection[str]) -> list[str]:
    return column(db, "select location from tagrel.roots where location = any (:places)", places=list(locations))


def addresses(db: Connection) -> list[str]:
    return column(db, "select location from tagrel.roots where location ilike 'https://%'")
