"""A table's rows as checked records."""

import logging
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cache
from itertools import islice
from typing import Any

from tagrel_index.boxes import Box
from tagrel_index.errors import InputError
from tagrel_index.formats.image_names import FILE_NAME, names_in
from tagrel_index.formats.kinds import COLUMNS, Record
from tagrel_index.formats.options import ReadOptions
from tagrel_index.formats.tables import cells
from tagrel_index.formats.tables.headers import NAMES, TOTALS, folded, is_plural
from tagrel_index.formats.tables.layout import Layout, Table, column, filled_width, with_header, without_header
from tagrel_index.formats.tables.lists import splitter
from tagrel_index.formats.tables.products import ProductLayout, product_layout, product_records
from tagrel_index.formats.tables.qualifiers import Qualifiers
from tagrel_index.limits import MAX_QUERY_CHARACTERS, MAX_TAGS_PER_IMAGE

log = logging.getLogger(__name__)

Reading = Callable[[list[str]], Sequence[tuple[Any, ...]]]  # a row's cells to the values of its records
# For each further column, the field of a record that it fills, and how its cell is read.
_EXTRAS: dict[str, tuple[str, Callable[[str], Any]]] = {
    "owner": ("owner", cells.owner),
    "reviewer": ("reviewer", cells.reviewer),
    "judged_at": ("time", cells.moment),
    "box": ("box", lambda cell: Box.checked(cell) if cell.strip() else None),
    "time": ("time", lambda cell: cells.text(cell, "time", MAX_QUERY_CHARACTERS)),
    "id": ("exported_id", lambda cell: int(cell) if re.fullmatch(r"\d{1,18}", cell.strip()) else None),
}


class NoColumnsError(InputError):
    """The table has no columns of the kind that was asked for."""


def table_records(kind: str, readings: Sequence[Table], options: ReadOptions) -> Iterator[Record]:
    """The records of the first of `readings` in which the columns make sense. Each separator gives one reading."""
    if readings[0].sheet is not None:
        fitting = [one for one in readings if with_header(kind, one.sample, options) or _products(kind, one, options)]
        if len(fitting or readings) > 1:
            name, titles = readings[0].name.rpartition(", sheet ")[0], ", ".join(repr(one.sheet) for one in readings)
            raise InputError(f"{name}: it is unclear which sheet holds the {kind}; give --sheet: {titles}")
        readings = fitting or readings
    for table in readings:
        if products := _products(kind, table, options):
            return product_records(kind, table, products, options)
    for find in (without_header,) if options.no_header else (with_header, without_header):
        for table in readings:
            if layout := find(kind, table.sample, options):
                return laid_out_records(kind, table, layout, options)
    raise _no_layout(kind, readings, options)


def _products(kind: str, table: Table, options: ReadOptions) -> ProductLayout | None:
    if options.about != "image" or options.no_header or options.format == "wide" or options.columns.get("relevant"):
        return None
    layout = product_layout(table, options)
    return layout if layout and layout.holds(kind) else None


def _no_layout(kind: str, readings: Sequence[Table], options: ReadOptions) -> NoColumnsError:
    """The error names only those flags that could make a table of this file."""
    filled = {
        index: [row for row in table.sample if any(map(str.strip, row[1]))] for index, table in enumerate(readings)
    }
    if not filled[0]:
        return NoColumnsError(f"{readings[0].name}: the file is empty")
    firsts = {index: next((row for row in rows if len(row[1]) > 1), filled[0][0]) for index, rows in filled.items()}
    widest = max(firsts, key=lambda index: len(firsts[index][1]))
    table, (number, first) = readings[widest], firsts[widest]
    needed = COLUMNS[kind][: 3 if kind == "searches" else 2]
    problem = f"{table.name}: no row names the columns {', '.join(options.columns.get(n) or n for n in needed)}; "
    problem += (
        f"{f'{table.unit} {number} has' if number else 'the keys are'} {', '.join(map(cells.shown, first[:8]))}. "
    )
    if len(first) < len(needed):
        may_split = table.separator is not None and re.search(r"\w[^\w.]+\w", first[0])
        advice = "If another mark stands between the cells, give it with --separator" if may_split else ""
        return NoColumnsError(problem + (advice or f"A table of {kind} has at least {len(needed)} columns"))
    advice = f"Name them with {' '.join(f'{options.column_flag(name)}=HEADER' for name in needed)}"
    if number and not options.no_header:  # the keys of JSON and XML are a header for sure, and have the number 0
        advice += ", or give --no-header if that row is data"
    wide = with_header(kind, table.sample, replace(options, format="wide"))
    if wide and any(column(table.sample[wide.start :], index) for index in wide.concepts):
        advice += ". If each column of yes and no is a tag, give --format wide"
    return NoColumnsError(problem + advice)


def laid_out_records(kind: str, table: Table, layout: Layout, options: ReadOptions) -> Iterator[Record]:
    header, columns = layout.header, layout.columns
    width = len(header) or max(columns.values()) + 1
    # Tags may run on past the last column, as in `a.jpg,cat,dog` under `image,tags`.
    last = max((index for index, name in enumerate(header) if name.strip()), default=width - 1)
    runs_on = columns.get("tag") == last == max(columns.values())
    runs_on = runs_on and (is_plural(header[last]) if header else kind == "tags")
    runs_on = runs_on and not (options.no_header and options.columns)
    bounded = table.separator is not None and not runs_on and bool(header or not options.columns)
    # Between spaces no cell can be empty, so a row of another length would put its values under the wrong tags.
    is_aligned = table.separator == " " and bool(layout.concepts)
    try:
        _check_columns(kind, table, layout, options)
        read = _reading(kind, table, layout, options, runs_on)
        may_qualify = kind == "tags" and "relevant" not in options.columns and not layout.concepts
        spare = _spare_columns(table, layout) if may_qualify else {}
        qualifiers = Qualifiers(header, spare, columns.get("relevant"))
    except ValueError as error:
        raise InputError(f"{table.name}: {error}") from None
    prefix = f"{table.name}, {table.unit} "
    further = [(columns[name], *_EXTRAS[name]) for name in _EXTRAS if name in columns]
    previous, run, denied = list[str](), 0, 0
    for number, row in islice(table.rows, layout.start, None):
        if row == header:  # files joined end to end
            continue
        try:
            if is_aligned and any(row) and filled_width(row) != last + 1:
                raise ValueError(f"there are {filled_width(row) - 1} values for {last} headers")
            if len(row) != width:
                _fit(row, width, bounded)
            if not (found := read(row)):
                continue
            images = _images(row, layout, options.about)
            if kind == "tags" and not qualifiers.allow(row):
                denied += 1
                continue
            extras = {name: read_cell(row[index]) for index, name, read_cell in further}
            if extras.get("box") and not all(relevant for _, relevant in found):
                raise ValueError("a box says where the image shows the tag, so only a yes can have one")
            if kind == "tags":
                before = run if images == previous else 0
                if before + len(found) > MAX_TAGS_PER_IMAGE:
                    raise ValueError(f"the image {cells.shown(images[0])} has more than {MAX_TAGS_PER_IMAGE:,} tags")
                found = [(tag, position or place) for place, (tag, position) in enumerate(found, before + 1)]
                previous, run = images, before + len(found)
        except ValueError as error:
            options.refuse(f"{prefix}{number}", error)
            continue
        for image in images:
            for values in found:
                yield Record(f"{prefix}{number}", image, values, **extras)
    if denied:
        log.warning("%s: rows that give no tag, since another of their cells says no: %s", table.name, f"{denied:,}")


def _images(row: list[str], layout: Layout, about: str) -> list[str]:
    first = row[layout.columns["image"]]
    if about != "image" or "id" in layout.columns:  # tagrel's own export has one key in each cell
        return [cells.image(first, about)]
    names = names_in(first) + [name for index in layout.more_images for name in names_in(row[index])]
    return [cells.image(name) for name in names or [""]]


def _fit(row: list[str], width: int, bounded: bool) -> None:
    if bounded and any(cell.strip() for cell in row[width:]):
        raise ValueError(f"there are {len(row)} cells for {width} columns; put quotes around a cell with a separator")
    if len(row) == 1 and (name := FILE_NAME.search(row[0])) and row[0][name.end() :][:1] in tuple(",;|\t"):
        raise ValueError(f"{cells.shown(row[0])} has another separator than the rest of the file")
    row += [""] * (width - len(row))


def _spare_columns(table: Table, layout: Layout) -> dict[int, list[str]]:
    """The first filled cells of each column that holds no field."""
    data, taken = table.sample[layout.start :], {*layout.columns.values(), *layout.more_tags, *layout.concepts}
    taken.update(layout.more_images)
    return {index: column(data, index) for index in range(len(layout.header)) if index not in taken}


def _check_columns(kind: str, table: Table, layout: Layout, options: ReadOptions) -> None:
    """Stop where going on would mean picking one of two columns, or ignoring one that seems to matter."""
    names = [folded(name) for name in layout.header]
    for name, index in layout.columns.items():
        if names and name != "tag" and name not in options.columns and names[index] and names.count(names[index]) > 1:
            raise ValueError(f"two columns are headed {layout.header[index]!r}; choose with --column {name}=NUMBER")
    spare = {layout.header[index]: seen for index, seen in _spare_columns(table, layout).items() if seen}
    if layout.concepts:
        image = layout.header[layout.columns["image"]]
        if table.separator == " " and "image" not in options.columns and folded(image) not in NAMES["image"]:
            raise ValueError(
                f"if {image!r} heads the images, give --column image={image!r}; if not, a header has a space in it"
            )
        if spare:
            log.warning("%s: left out, since they do not hold yes and no: %s", table.name, ", ".join(map(repr, spare)))
        return
    name = COLUMNS[kind][-1]
    if kind in ("clicks", "judgments") and name not in layout.columns and name not in options.columns:
        for title, seen in spare.items():
            about_the_event = folded(title).endswith(("id", "time", "timestamp", "date", "user", "session"))
            countable = all(cell[0].isdigit() or cells.is_verdict(cell) for cell in seen)
            if title.strip() and not about_the_event and (kind == "judgments" or countable):
                raise ValueError(
                    f"no column is headed {name!r}; give --column {name}={title!r} if that is the one, "
                    f"or --column {name}= to count each row as {'one click' if kind == 'clicks' else 'a yes'}"
                )


def _reading(kind: str, table: Table, layout: Layout, options: ReadOptions, runs_on: bool) -> Reading:
    """A row with no tag or query says nothing about its image, and gives no record."""
    if kind == "items":
        return lambda row: [(item,)] if (item := cells.item(row[layout.columns["item"]])) else []
    if kind == "captions":
        return lambda row: [(text,)] if (text := cells.caption(row[layout.columns["text"]])) else []
    at_text, at_third, at_engine = (layout.columns.get(name) for name in (*COLUMNS[kind][1:3], "engine"))
    decimal, usual = options.decimal, "," if table.separator == ";" else "."

    if layout.concepts:
        concepts = [(index, cells.tag(layout.header[index])) for index in layout.concepts]

        def wide(row: list[str]) -> list[tuple[Any, ...]]:
            if folded(row[layout.columns["image"]]) in TOTALS:
                return []
            judged = [(tag, yes) for index, tag in concepts if (yes := cells.verdict(row[index])) is not None]
            return [(tag, None) for tag, yes in judged if yes] if kind == "tags" else list(judged)

        return wide

    assert at_text is not None

    @cache
    def one() -> str:
        log.warning("%s: a row with no click count counts as one click", table.name)
        return "1"

    def logged(row: list[str]) -> list[tuple[Any, ...]]:
        if not (query := cells.query(row[at_text])):
            return []
        if kind == "clicks" and at_third is None:
            return [(query, 1)]
        assert at_third is not None
        if kind == "clicks":
            return [(query, cells.whole_number(row[at_third].strip() or one(), "click count", 0, decimal, usual))]
        rank = cells.whole_number(row[at_third], "rank", 1, decimal, usual)
        return [(query, rank, cells.engine("" if at_engine is None else row[at_engine]))]

    if kind in ("clicks", "searches"):
        return logged

    data, at_tags = table.sample[layout.start :], [at_text, *layout.more_tags]
    images = column([row for row in data if column([row], at_text)], layout.columns["image"])
    apart = len(set(images)) < len(images) or bool(layout.more_tags)
    apart = apart or (runs_on and bool(column(data, at_text + 1)))
    plural = bool(layout.header) and is_plural(layout.header[at_text])
    # Only tagrel's own export has the field `id`, and it gives each tag a row.
    given = "none" if "id" in layout.columns else options.list_separator
    if given is None and layout.header and folded(layout.header[at_text]) == "subject" and not apart:
        # Archives list several subjects under the singular, and a heading such as `Boats, Wooden` has a comma.
        given = next((mark for mark in "|;" if any(mark in cell for cell in column(data, at_text))), None)
    split = splitter(column(data, at_text), plural, apart, given)

    def tagged(row: list[str]) -> list[tuple[Any, ...]]:
        held = row[at_text:] if runs_on and not layout.more_tags else [row[index] for index in at_tags]
        tags = [tag for cell in held for part in split(cell) if (tag := cells.tag(part))]
        if not tags:
            return []
        third = "" if at_third is None else row[at_third].strip()
        if kind == "tags":
            position = cells.whole_number(third, "position", 1, decimal, usual) if third else None
            return [(tag, position) for tag in tags]
        yes = True if at_third is None else cells.verdict(third)
        return [] if yes is None else [(tag, yes) for tag in tags]

    return tagged
