"""Which row of a table is its header, and which column holds what."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import chain, islice

from tagrel_index.formats.image_names import is_file_name
from tagrel_index.formats.kinds import COLUMNS, EXTRA_COLUMNS
from tagrel_index.formats.options import ReadOptions
from tagrel_index.formats.tables import cells
from tagrel_index.formats.tables.headers import NAMES, folded

Row = tuple[int, list[str]]  # the number that a person sees beside it, and its cells

SAMPLE_ROWS = 1000
TITLE_ROWS = 50


@dataclass
class Table:
    """Cells as text, from any container."""

    name: str
    sample: list[Row]  # the first rows
    rows: Iterator[Row]  # all of them, the first included
    unit: str = "row"
    separator: str | None = None
    sheet: str | None = None

    @classmethod
    def of(cls, name: str, rows: Iterator[Row], unit: str = "row") -> "Table":
        sample = list(islice(rows, SAMPLE_ROWS))
        return cls(name, sample, chain(sample, rows), unit)


@dataclass
class Layout:
    start: int  # the place in the sample of the first row of data
    header: list[str]  # empty when the table has none
    columns: dict[str, int]  # by field
    more_images: list[int] = field(default_factory=list)  # image 2, image 3, ...
    more_tags: list[int] = field(default_factory=list)  # tag 2, tag 3, ...
    concepts: list[int] = field(default_factory=list)  # in the wide form, where each header is a tag


def column(rows: list[Row], index: int) -> list[str]:
    """A column's filled cells."""
    return [cell for _, row in rows if index < len(row) and (cell := row[index].strip())]


def with_header(kind: str, sample: list[Row], options: ReadOptions) -> Layout | None:
    """The layout under the first row that names the kind's columns. Whatever stands above it is a title."""
    for at, (_, header) in enumerate(sample[:TITLE_ROWS]):
        if len(header) < 2 or not any(header) or any(map(is_file_name, header)):
            continue
        data = [row for row in sample[at + 1 :] if row[1] != header]
        header = ["image", *header] if _lacks_image_header(header, data) else header
        columns = _named_columns(kind, header, data, options)
        if columns is None or "image" not in columns:
            continue
        layout = Layout(at + 1, header, columns)
        numbered = [] if "image" in options.columns else _numbered_like("image", layout)
        layout.more_images = [index for index in numbered if all(map(is_file_name, column(data, index)))]
        may_be_wide = kind in ("tags", "judgments") and not options.columns.get("tag")
        is_wide = may_be_wide and _is_wide(layout, data, options.format == "wide")
        _add_extra_columns(kind, layout, options)
        if is_wide:
            return layout
        if options.format == "wide":
            continue
        if "tag" in columns:
            layout.more_tags = _numbered_like("tag", layout)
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
    if not options.no_header and (options.columns or not (has_value or is_file_name(first[0]))):
        return None
    width = max(index + 1 for _, row in sample for index, cell in enumerate(row) if cell.strip())
    # Numbers in the third column are positions. Fractions are taken for them too, so that a confidence is refused
    # and does not become a tag.
    if kind == "tags" and (width != 3 or not all(re.fullmatch(r"-?\d*[.,]?\d+", cell) for cell in column(sample, 2))):
        width = 2  # further cells are further tags
    return Layout(0, [], {name: index for index, name in enumerate(fields[:width])})


def place_of(wanted: str, header: list[str]) -> int | None:
    """The column that the user means by a header, or by a number from 1."""
    names = [folded(name) for name in header]
    if wanted in header or (folded(wanted) and folded(wanted) in names):
        return header.index(wanted) if wanted in header else names.index(folded(wanted))
    return int(wanted) - 1 if wanted.isdecimal() and 1 <= int(wanted) <= len(header) else None


def _lacks_image_header(header: list[str], data: list[Row]) -> bool:
    """Whether the header names only the tags of a wide table, as in CelebA's attribute list and in R's tables."""
    rows = [row[: filled_width(row)] for _, row in data if any(row)]
    longer = [row for row in rows if len(row) == filled_width(header) + 1 and all(map(cells.is_verdict, row[1:]))]
    return 2 * len(longer) > len(rows) and folded(header[0]) not in ("", *NAMES["image"])


def filled_width(row: list[str]) -> int:
    return max((index + 1 for index, cell in enumerate(row) if cell.strip()), default=0)


def _numbered_like(field: str, layout: Layout) -> list[int]:
    """The further columns of a field, whose headers differ from its own only by a number."""
    stems = [folded(name).rstrip("0123456789") for name in layout.header]
    stem, taken = stems[layout.columns[field]], layout.columns.values()
    return [index for index, name in enumerate(stems) if name and name == stem and index not in taken]


def _named_columns(kind: str, header: list[str], data: list[Row], options: ReadOptions) -> dict[str, int] | None:
    """The column of each field that the user or the header names. None if a column that the user named is missing."""
    names = [folded(name) for name in header]
    columns = {}
    for name, wanted in options.columns.items():
        if not wanted:  # FIELD= says that there is no such column, and does not mean one that has no header
            continue
        if (index := place_of(wanted, header)) is None:
            return None
        columns[name] = index
    numbered = (*NAMES["tag"], *NAMES["image"])
    names = [name.removesuffix("1") if name.removesuffix("1") in numbered else name for name in names]
    for name in (*COLUMNS[kind], *(["owner"] if kind == "tags" else [])):
        free = [known if index not in columns.values() else "" for index, known in enumerate(names)]
        best = next((known for known in NAMES[name] if known in free), None)
        if name in options.columns:
            continue
        if name == "image" and best in (None, "id", "name", "key"):
            files = [i for i in range(len(header)) if (seen := column(data, i)) and all(map(is_file_name, seen))]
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


def _is_wide(layout: Layout, data: list[Row], is_declared: bool) -> bool:
    """Whether the table has a column of yes and no for each tag. If so, those columns become `layout.concepts`.

    A column can be such a tag even if its header, such as `label`, usually names a field.
    """
    concepts, others = list[int](), list[int]()
    for index, name in enumerate(layout.header):
        if name.strip() and index not in (layout.columns["image"], *layout.more_images) and folded(name) != "id":
            seen = column(data, index)
            judged = _holds_verdicts(seen) and (seen or index != layout.columns.get("tag"))
            if judged or folded(name) not in (*NAMES["reviewer"], *NAMES["judged_at"]):
                (concepts if judged else others).append(index)
    named = [index for index in concepts if index in layout.columns.values()]
    filled = [index for index in concepts if index not in named and column(data, index)]
    long = layout.columns.get("tag") in others or layout.columns.get("relevant") in others
    # One column of yes and no among others is more often a remark on the row than a tag.
    enough = len(concepts) > len(others) or len(filled) > 1
    if not (concepts if is_declared else filled and enough and not long and len(concepts) >= 2 * len(named)):
        return False
    layout.concepts = concepts
    layout.columns = {name: index for name, index in layout.columns.items() if index not in concepts}
    return True


def _holds_verdicts(seen: list[str]) -> bool:
    """A few other cells are mistakes, to be refused by their row. With no yes at all, as in F and M, they are not."""
    verdicts = [cells.verdict(cell) for cell in seen if cells.is_verdict(cell)]
    return len(verdicts) == len(seen) or (2 * len(verdicts) >= len(seen) and any(verdicts))
