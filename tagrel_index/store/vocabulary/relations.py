"""tagrel.relations: how fields and the hierarchy connect the tags. tagrel.implications is what admins said of it."""

import json
from collections.abc import Collection, Mapping
from typing import NamedTuple

from sqlalchemy import Connection

from tagrel_index.store.database.connection import call, column, rows, run


class Relation(NamedTuple):
    """The columns are explained with the table."""

    name: str
    field: str | None
    family: str
    ancestors: list[str]
    descendants: list[str]
    field_values: list[str]
    fields: list[str]
    inherited_examples: int
    inherited_changes: float
    related_judgment_changes: int
    declared: bool


class Implication(NamedTuple):
    tag: str
    parent: str


def implications(db: Connection) -> list[Implication]:
    """By name, with aliases followed, oldest first."""
    sql = "select tagrel._name(tag) as tag, tagrel._name(parent) as parent from tagrel.implications order by id"
    return rows(db, Implication, sql)


def steps_of(db: Connection, tag: str) -> list[Implication]:
    """The steps that lead to or from a tag, as the views spell them."""
    sql = """
        select distinct tagrel.spelling(tag) as tag, tagrel.spelling(parent) as parent
        from tagrel.implications, tagrel._written_as(array[tagrel._name(:tag)]) names
        where tag = any (names) or parent = any (names) order by 1, 2
    """
    return rows(db, Implication, sql, tag=tag)


def imply(db: Connection, tag: str, parent: str, implied: bool = True) -> None:
    call(db, "imply", tag, parent, implied)


def read(db: Connection) -> dict[str, Relation]:
    return {row.name: row for row in rows(db, Relation, "table tagrel.relations")}


def replace(db: Connection, old: Mapping[str, Relation], new: Mapping[str, Relation]) -> None:
    """Write the difference."""
    if gone := [name for name in old if old[name] != new.get(name)]:
        run(db, "delete from tagrel.relations where name = any (:names)", names=gone)
    if added := [row._asdict() for name, row in new.items() if row != old.get(name)]:
        sql = "insert into tagrel.relations select * from jsonb_populate_recordset(null::tagrel.relations, :added)"
        run(db, sql, added=json.dumps(added))


def families_of(db: Connection, tag_ids: Collection[int]) -> list[list[int]]:
    """The ids of all the tags in each family that one of these belongs to."""
    sql = """
        select array_agg(id) from tagrel.relations join tagrel.tags using (name)
        group by family having bool_or(id = any (:ids))
    """
    return column(db, sql, ids=list(tag_ids))
