"""The stored sheet: its layout, its rows and its items."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from sqlalchemy import Connection

from tagrel_index.formats.catalogue.columns import Column
from tagrel_index.formats.catalogue.reading import Item, Layout, Sheet
from tagrel_index.store.database.binary_copy import write_rows
from tagrel_index.store.database.connection import first, pairs, rows, run, stream, value


class StoredRow(NamedTuple):
    line: int
    item: str | None
    cells: list[str]


def layout(db: Connection) -> Layout:
    """It has no columns until a catalogue is imported."""
    columns = rows(db, Column, "select header, name, role from tagrel.catalogue_columns order by place")
    found = first(db, Layout, f"select {', '.join(Layout._fields[1:])} from tagrel.catalogue_sheet")
    return found._replace(columns=columns) if found else Layout()


def folder(db: Connection) -> str | None:
    """Where the sheet was, since it may name its images from there."""
    found: str | None = value(db, "select folder from tagrel.catalogue_sheet")
    return found


def digests(db: Connection) -> dict[str, str]:
    return pairs(db, "select item, digest from tagrel.catalogue_items")


def every_row(db: Connection) -> Iterator[StoredRow]:
    return stream(db, StoredRow, "select line, item, cells from tagrel.catalogue_rows order by line")


def replace(db: Connection, sheet: Sheet, tags: Mapping[str, Sequence[str]], beside: str | None) -> None:
    """Store a sheet in place of the last. `tags` has the items to store; a skipped item stays as it was."""
    for table in ("sheet", "columns", "rows"):
        run(db, f"delete from tagrel.catalogue_{table}")
    run(db, "delete from tagrel.catalogue_items where item <> all (cast(:kept as text[]))", kept=list(sheet.skipped))
    run(
        db,
        """
        insert into tagrel.catalogue_sheet (
            header_line, separator, list_separator, given_list_separator, has_bom, folder)
        values (:header_line, :separator, :list_separator, :given_list_separator, :has_bom, :folder)
        """,
        **sheet.layout._asdict(),
        folder=beside,
    )
    for place, column in enumerate(sheet.layout.columns, 1):
        sql = "insert into tagrel.catalogue_columns values (:place, :header, :name, :role)"
        run(db, sql, place=place, **column._asdict())
    lines = ((line, item, _array(cells)) for line, (item, cells) in enumerate(sheet.rows, 1))
    write_rows(db, "tagrel.catalogue_rows", lines)
    said = ((item, sheet.items[item], own) for item, own in tags.items())
    write_rows(
        db,
        "tagrel.catalogue_items",
        (
            (item, *map(_array, (row.image_names, row.titles, row.labels, row.term_ids, own)), row.digest)
            for item, row, own in said
        ),
    )
    run(db, "analyze tagrel.catalogue_columns, tagrel.catalogue_rows (item), tagrel.catalogue_items (item)")


def _array(texts: Iterable[str]) -> str:
    """A text[] as COPY reads it."""
    return "{" + ",".join('"' + text.replace("\\", "\\\\").replace('"', '\\"') + '"' for text in texts) + "}"


def items_with_terms(db: Connection) -> dict[str, Item]:
    """Their labels and ids alone."""
    sql = "select item, labels, term_ids from tagrel.catalogue_items where cardinality(labels || term_ids) > 0"
    return dict(stream(db, lambda item, labels, term_ids: (item, Item(labels=labels, term_ids=term_ids)), sql))


def tags(db: Connection) -> dict[str, list[str]]:
    """What each item's labels and ids were last taken to mean."""
    return pairs(db, "select item, tags from tagrel.catalogue_items")


def set_tags(db: Connection, tags: Mapping[str, Collection[str]]) -> None:
    sql = """
        update tagrel.catalogue_items i set tags = new.tags::text[]
        from unnest(cast(:items as text[]), cast(:tags as text[])) new (item, tags)
        where i.item = new.item and i.tags <> new.tags::text[]
    """
    run(db, sql, items=list(tags), tags=list(map(_array, tags.values())))


def ids_beside_labels(db: Connection) -> dict[str, str]:
    """The id that the sheet itself always writes beside a tag, for the tags that no thesaurus has."""
    sql = """
        select tagrel.spelling(min(label)), min(term_id) from (
            select distinct label, term_id from tagrel.catalogue_items, unnest(labels, term_ids) own (label, term_id)
            where cardinality(labels) = cardinality(term_ids)) written
        group by tagrel._name(label) having count(distinct term_id) = 1
    """
    return pairs(db, sql)
