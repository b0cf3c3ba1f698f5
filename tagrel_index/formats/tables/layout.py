"""Which row of a table is its header, and which column holds what."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import chain, islice

from tagrel_index.formats.companions import IMAGE_SUFFIXES
from tagrel_index.formats.kinds import COLUMNS, EXTRA_COLUMNS
from tagrel_index.formats.options import ReadOptions
from tagrel_index.formats.tables import cells
from tagrel_index.formats.tables.headers import NAMES, folded

Row = tuple[int, list[str]]  # the number that a person sees beside it, and its cells

SAMPLE_ROWS = 1000
_TITLE_ROWS = 50
FILE_NAME = re.compile(rf"\.({'|'.join(sorted(suffix[1:] for suffix in IMAGE_SUFFIXES))})\b", re.IGNORECASE)


@dataclass
class Table:
    """Cells as text, from any container."""

    name: str
    sample: list[Row]  # the first rows
    rows: Iterator[Row]  # all of them, the first included
    unit: str = "row"
    separator: str | None = None

    @classmethod
    def of(cls, name: str, rows: Iterator[Row], unit: str = "row") -> "Table":
        sample = list(islice(rows, SAMPLE_ROWS))
        return cls(name, sample, chain(sample, rows), unit)


@dataclass
class Layout:
    start: int  # the place in the sample of the first row of data
    header: list[str]  # empty when the table has none
    columns: dict[str, int]  # by field
    more_tags: list[int] = field(default_factory=list)  # tag 2, tag 3, ...
    concepts: list[int] = field(default_factory=list)  # in the wide form, where each header is a tag


def column(rows: list[Row], index: int) -> list[str]:
    """A column's filled cells."""
    return [cell for _, row in rows if index < len(row) and (cell := row[index].strip())]


def with_header(kind: str, sample: list[Row], options: ReadOptions) -> Layout | None:
    """The layout under the first row that names the kind's columns. Whatever stands above it is a title."""
    for at, (_, header) in enumerate(sample[:_TITLE_ROWS]):
        if len(header) < 2 or not any(header) or any(map(_is_file_name, header)):
            continue
        data = [row for row in sample[at + 1 :] if row[1] != header]
        columns = _named_columns(kind, header, data, options)
        if columns is None or "image" not in columns:
            continue
        layout = Layout(at + 1, header, columns)
        is_wide = kind in ("tags", "judgments") and not options.columns.get("tag") and _is_wide(layout, data)
        _add_extra_columns(kind, layout, options)
        if is_wide:
            return layout
        if "tag" in columns:
            stems = [folded(name).rstrip("0123456789") for name in header]
            stem, taken = stems[columns["tag"]], columns.values()
            layout.more_tags = [index for index, name in enumerate(stems) if name == stem and index not in taken]
        if COLUMNS[kind][1] in columns and (kind != "searches" or "rank" in columns):
            return layout
    return None


def without_header(kind: str, sample: list[Row], options: ReadOptions) -> Layout | None:
    """The columns in their default order, if the user says that there is no header or the first row is clearly data."""
    first = next((row for _, row in sample if any(cell.strip() for cell in row)), [])
    fields = COLUMNS[kind]
    if len(first) < (3 if kind == "searches" else 2):
        return None
    if options.no_header and options.columns:
        columns = _named_columns(kind, [""] * len(first), [], options) or {}
        return Layout(0, [], columns) if {"image", fields[1]} <= columns.keys() else None
    has_value = kind != "tags" and len(first) > 2 and re.match(r"\s*(-?\d|(yes|no|true|false)\s*$)", first[2].lower())
    if not options.no_header and (options.columns or not (has_value or _is_file_name(first[0]))):
        return None
    width = max(index + 1 for _, row in sample for index, cell in enumerate(row) if cell.strip())
    # Numbers in the third column are positions. Fractions are taken for them too, so that a confidence is refused
    # and does not become a tag.
    if kind == "tags" and (width != 3 or not all(re.fullmatch(r"-?\d*[.,]?\d+", cell) for cell in column(sample, 2))):
        width = 2  # further cells are further tags
    return Layout(0, [], {name: index for index, name in enumerate(fields[:width])})


def _is_file_name(cell: str) -> bool:
    return "." + cell.strip().rpartition(".")[2].lower() in IMAGE_SUFFIXES and "." in cell


def _named_columns(kind: str, header: list[str], data: list[Row], options: ReadOptions) -> dict[str, int] | None:
    """The column of each field that the user or the header names. None if a column that the user named is missing."""
    names = [folded(name) for name in header]
    columns = {}
    for name, wanted in options.columns.items():
        if not wanted:  # FIELD= says that there is no such column, and does not mean one that has no header
            continue
        if wanted in header or (folded(wanted) and folded(wanted) in names):
            columns[name] = header.index(wanted) if wanted in header else names.index(folded(wanted))
        elif wanted.isdecimal() and 1 <= int(wanted) <= len(header):
            columns[name] = int(wanted) - 1
        else:
            return None
    names = [name.removesuffix("1") if name.removesuffix("1") in NAMES["tag"] else name for name in names]
    for name in (*COLUMNS[kind], *(["owner"] if kind == "tags" else [])):
        free = [known if index not in columns.values() else "" for index, known in enumerate(names)]
        best = next((known for known in NAMES[name] if known in free), None)
        if name in options.columns:
            continue
        if name == "image" and best in (None, "id", "name", "key"):
            files = [i for i in range(len(header)) if (seen := column(data, i)) and all(map(_is_file_name, seen))]
            if len(files) == 1:
                columns[name] = files[0]
                continue
            if best is None and not names[0] and kind == "judgments":  # a pandas index
                columns[name] = 0
        if best is not None:
            columns[name] = free.index(best)
    return columns


def _add_extra_columns(kind: str, layout: Layout, options: ReadOptions) -> None:
    """Find who judged and when, or when a click was. These come last, since a wide table may have a tag `date`."""
    taken = {*layout.columns.values(), *layout.concepts}
    free = [folded(name) if index not in taken else "" for index, name in enumerate(layout.header)]
    for name in EXTRA_COLUMNS[kind] if kind in ("clicks", "judgments") else ():
        if name not in options.columns and (best := next((known for known in NAMES[name] if known in free), None)):
            layout.columns[name] = free.index(best)
    if kind == "judgments" and free[:1] == ["id"] and {"reviewer", "judgedat"} <= set(free):  # tagrel's own export
        layout.columns["id"] = 0


def _is_wide(layout: Layout, data: list[Row]) -> bool:
    """Whether the table has a column of yes and no for each tag. If so, those columns become `layout.concepts`.

    A column can be such a tag even if its header, such as `label`, usually names a field.
    """
    concepts, others = list[int](), list[int]()
    for index, name in enumerate(layout.header):
        if name.strip() and index != layout.columns["image"] and folded(name) != "id":
            seen = column(data, index)
            judged = 2 * sum(map(cells.is_verdict, seen)) >= len(seen) and (seen or index != layout.columns.get("tag"))
            if judged or folded(name) not in (*NAMES["reviewer"], *NAMES["judged_at"]):
                (concepts if judged else others).append(index)
    named = [index for index in concepts if index in layout.columns.values()]
    long = layout.columns.get("tag") in others or layout.columns.get("relevant") in others
    if long or len(concepts) <= len(others) or len(concepts) < 2 * len(named):
        return False
    if not any(column(data, index) for index in concepts if index not in named):
        return False
    layout.concepts = concepts
    layout.columns = {name: index for name, index in layout.columns.items() if index not in concepts}
    return True
