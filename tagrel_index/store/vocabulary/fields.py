"""tagrel.fields, and the views of what comes of them: field_status, field_values and item_values."""

from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

from sqlalchemy import Connection

from tagrel_index.errors import InputError
from tagrel_index.store.audits.audit_records import IS_CERTIFIED
from tagrel_index.store.database.connection import column, rows, run, stream, value


class Declared(NamedTuple):
    name: str
    spelling: str
    members: list[str] | None
    """With aliases followed. None means every tag spelled field:value."""
    refused: bool


class FieldStatus(NamedTuple):
    field: str
    origin: str
    tags: list[str]


class FieldValue(NamedTuple):
    subject: str
    """An image's key, or an item."""
    field: str
    tag: str
    probability: float | None
    """None for an owner's value that has no model."""


def declared(db: Connection) -> list[Declared]:
    sql = """
        select name, spelling, refused,
            case when members is not null then array(select tagrel._name(unnest(members))) end as members
        from tagrel.fields order by members is null, name
    """
    return rows(db, Declared, sql)


def declare(db: Connection, field: str, tags: Sequence[str] | None) -> str:
    """Returns the field as it is spelled."""
    sql = "select tagrel.add_field(:field, cast(:tags as text[]))"
    return str(value(db, sql, field=field, tags=None if tags is None else list(tags)))


def refuse(db: Connection, field: str) -> None:
    run(db, "select tagrel.remove_field(:field)", field=field)


def listed(db: Connection) -> list[FieldStatus]:
    return rows(db, FieldStatus, "select * from tagrel.field_status order by field")


def named(db: Connection, field: str) -> str:
    """The field as it is spelled. Raises if there is none."""
    sql = "select field from tagrel.field_status where tagrel.normalize_tag(field) = tagrel.normalize_tag(:field)"
    if not (spelling := value(db, sql, field=field)):
        known = ", ".join(row.field for row in listed(db))
        raise InputError(f"there is no field {field!r}" + (f". The fields are {known}" if known else ""))
    return str(spelling)


def by_value(db: Connection) -> dict[str, FieldStatus]:
    """The field of each tag that is in one."""
    return {tag: field for field in listed(db) for tag in field.tags}


def values_called(db: Connection, word: str) -> list[str]:
    """The tags such as `colour:grey` for the word `grey`. There are none if the word is a tag itself."""
    sql = """
        select spelling from tagrel.relations r join tagrel._tags t using (name)
        where not t.hidden and name = tagrel.normalize_tag(r.field || ':' || :word)
          and not exists (select from tagrel.tags where name = tagrel.normalize_tag(:word))
        order by 1
    """
    return column(db, sql, word=word)


def values_of(db: Connection, field: str) -> list[str]:
    """The names of a field's values, and of the tags that would be its values if it were declared."""
    sql = """
        select name from tagrel.relations where tagrel.normalize_tag(field) = tagrel.normalize_tag(:field)
        union select name from tagrel.tags where starts_with(name, tagrel.normalize_tag(:field) || ':')
    """
    return column(db, sql, field=field)


def of_images(
    db: Connection, keys: Collection[str] | None = None, only_certified: bool = False
) -> Iterable[FieldValue]:
    return _values(db, "field_values", "image_key", keys, IS_CERTIFIED if only_certified else "true")


def of_items(db: Connection, items: Collection[str] | None = None) -> Iterable[FieldValue]:
    return _values(db, "item_values", "item", items)


def _values(
    db: Connection, view: str, subject: str, only: Collection[str] | None, condition: str = "true"
) -> Iterable[FieldValue]:
    sql = f"select {subject} as subject, field, tag, probability from tagrel.{view} where {condition}"
    if only is None:
        return stream(db, FieldValue, f"{sql} order by 1, 2")
    return rows(db, FieldValue, f"{sql} and {subject} = any (cast(:only as text[])) order by 1, 2", only=list(only))
