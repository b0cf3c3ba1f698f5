"""An admin's table of tags and their parents."""

from collections.abc import Iterator, Sequence

from tagrel_index.errors import InputError
from tagrel_index.formats.options import ReadOptions
from tagrel_index.formats.tables import cells
from tagrel_index.formats.tables.containers import tables_of
from tagrel_index.formats.tables.layout import Table
from tagrel_index.formats.text import open_source
from tagrel_index.formats.thesauri.columns import find_header

_FIELDS = {"tag": "label", "parent": "broader"}  # and what a thesaurus calls them


def read_parents(path: str, options: ReadOptions | None = None) -> list[tuple[str, str, str]]:
    """(where, tag, parent) for each row that has a parent."""
    options = options or ReadOptions()
    if unknown := options.columns.keys() - _FIELDS.keys():
        raise InputError(f"--column {min(unknown)}=...: the fields are tag and parent")
    with open_source(path) as source:
        return [step for readings in tables_of(source, options) for step in _steps(readings, options)]


def _steps(readings: Sequence[Table], options: ReadOptions) -> Iterator[tuple[str, str, str]]:
    header = find_header(readings, {_FIELDS[field]: name for field, name in options.columns.items()})
    if not (header and header.columns.broader):
        raise InputError(
            f"{readings[0].name}: no row names the columns tag, parent. Add that row, or name them with "
            "--column tag=HEADER --column parent=HEADER"
        )
    table, at, columns = header
    names = table.sample[at][1]
    if columns.id is not None and "parent" not in options.columns and names[columns.broader[0]].lower().endswith("id"):
        raise InputError(f"{table.name}: its parents are given by id; read it with `tagrel import thesaurus`")
    for where, row in header.rows(options):
        try:
            tag = cells.tag(row[columns.labels[0].place])
            for parent in filter(None, [cells.tag(row[place]) for place in columns.broader]):
                if not tag:
                    raise ValueError("the tag is missing")
                yield where, tag, parent
        except ValueError as error:
            options.refuse(where, error)
