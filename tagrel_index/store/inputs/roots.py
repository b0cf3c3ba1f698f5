"""tagrel.roots: the places that workers may read. An imported folder is one, and has a name."""

from collections.abc import Collection
from typing import NamedTuple

from sqlalchemy import Connection

from tagrel_index.store.database.connection import column, rows, run, value
from tagrel_index.store.inputs import files, images


class Root(NamedTuple):
    location: str
    name: str | None


def name_of(db: Connection, location: str) -> str | None:
    found: str | None = value(db, "select name from tagrel.roots where location = :location", location=location)
    return found


def location_of(db: Connection, name: str) -> str | None:
    found: str | None = value(db, "select location from tagrel.roots where name = :name", name=name)
    return found


def register(db: Connection, name: str, location: str) -> None:
    moved = "delete from tagrel.roots where name = :name and location <> :location returning encoding"
    encoding = value(db, moved, name=name, location=location)
    run(
        db,
        """
        insert into tagrel.roots as r (location, name, encoding) values (:location, :name, :encoding)
        on conflict (location) do update set name = :name, encoding = :encoding where r.name is null
        """,
        encoding=encoding,
        name=name,
        location=location,
    )


def remember_encoding(db: Connection, name: str, given: str | None) -> str | None:
    """The folder's text encoding. One that is given is stored; otherwise the last one that was given is returned."""
    if given is not None:
        run(db, "update tagrel.roots set encoding = :given where name = :name", name=name, given=given)
    found: str | None = value(db, "select encoding from tagrel.roots where name = :name", name=name)
    return found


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
