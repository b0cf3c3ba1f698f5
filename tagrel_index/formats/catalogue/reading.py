"""Reading a catalogue: every row as it is, and what the rows of each id say together."""

import hashlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from tagrel_index.errors import InputError
from tagrel_index.formats.catalogue.columns import (
    RESULT_HEADERS,
    ROLES,
    Column,
    Roles,
    guessed_roles,
    roles_in_shop,
    settled_roles,
    unique_names,
)
from tagrel_index.formats.image_names import is_file_name, names_in
from tagrel_index.formats.options import ReadOptions
from tagrel_index.formats.tables import cells
from tagrel_index.formats.tables.containers import tables_of
from tagrel_index.formats.tables.headers import TOTALS, folded, is_plural
from tagrel_index.formats.tables.layout import TITLE_ROWS, Row, Table, column
from tagrel_index.formats.tables.lists import split_at
from tagrel_index.formats.tables.products import (
    DUBLIN_CORE,
    ProductLayout,
    column_cells,
    product_layout,
    product_records,
    products,
)
from tagrel_index.formats.text import open_source
from tagrel_index.limits import MAX_CATALOGUE_CELLS, MAX_QUERY_CHARACTERS, MAX_TAGS_PER_IMAGE

USUAL_MARK = "|"
_PLAIN_MARKS = (USUAL_MARK, ";", "\n")  # unlike a comma, these are hardly ever a part of a term
_COMMAS_IN_TERMS = 4  # with more than this many times as many cells, commas may be what separates the terms


class Layout(NamedTuple):
    """How a sheet was written. The next import goes by it, and the export follows it."""

    columns: Sequence[Column] = ()
    header_line: int = 1
    separator: str = ","
    list_separator: str = ""
    """Empty while no cell has had two terms."""
    given_list_separator: str | None = None
    has_bom: bool = False


@dataclass
class Item:
    where: str = ""
    """Its first row."""
    image_names: list[str] = field(default_factory=list)
    titles: list[str] = field(default_factory=list)
    labels: list[str] = field(default_factory=list)
    term_ids: list[str] = field(default_factory=list)
    digest: str = ""
    """Of its filled cells and their columns' names, so that moving a row or a column changes no item."""


@dataclass
class Sheet:
    name: str
    layout: Layout
    rows: list[tuple[str | None, list[str]]] = field(default_factory=list)
    """Each row's item and cells, from the file's first row on."""
    items: dict[str, Item] = field(default_factory=dict)
    skipped: set[str] = field(default_factory=set)
    """The ids of the bad rows. What an earlier sheet said of them stays."""
    hierarchy: list[tuple[str, str]] = field(default_factory=list)
    """A shop's categories, each with its parent."""


class _Header(NamedTuple):
    at: int  # its place among the table's rows
    roles: Roles
    shop: ProductLayout | None


def read_catalogue(path: str, options: ReadOptions, before: Layout) -> Sheet:
    """`before` is the last import's layout, or an empty one."""
    if unknown := options.columns.keys() - set(ROLES):
        raise InputError(f"{options.column_flag(min(unknown))}=...: the fields of a catalogue are {', '.join(ROLES)}")
    if options.no_header:
        raise InputError("a catalogue needs a header, which names its columns")
    given_mark = before.given_list_separator if options.list_separator is None else options.list_separator or None
    options = replace(options, verbatim=True, list_separator=given_mark)
    table, rows, has_bom = _whole_table(path, options, before)
    rows = _without_results(rows, _header_of(table, options, before).at)
    table = replace(table, sample=rows[: len(table.sample)])
    at, roles, shop = _header_of(table, options, before)
    header = rows[at][1]
    if table.separator is None:  # in a workbook, a column may go without a header
        header += [""] * (max(len(row) for _, row in rows) - len(header))
    _refuse_lost_roles(table.name, roles, before, options)

    role_at = {place: role for role in reversed(ROLES) for place in roles[role]}
    columns = [Column(header[place], name, role_at.get(place)) for place, name in enumerate(unique_names(header))]
    try:
        mark = given_mark or (_shop_mark(shop) if shop else _list_mark(header, rows[at + 1 :], roles, before))
    except ValueError as error:
        raise InputError(f"{table.name}: {error}") from None
    sheet = Sheet(table.name, Layout(columns, at + 1, table.separator or ",", mark, given_mark, has_bom))
    read = _shop_reader(sheet, table, rows, shop, options) if shop else _plain_reader(roles, mark)
    of_items = (row for _, row in rows[at + 1 :] if _is_of_an_item(row, header, roles))
    ids_are_fractions = cells.are_fractions(cell for row in of_items for cell in column_cells(row, roles["id"]))
    as_id = cells.whole_id if ids_are_fractions else str
    read_term_ids = _term_id_reader(rows[at + 1 :], roles["term_ids"], mark)
    for place, (number, row) in enumerate(rows):
        where, item = f"{table.name}, {table.unit} {number}", None
        try:
            cells.text(" ".join(row), "row", MAX_CATALOGUE_CELLS)
        except ValueError as error:  # PostgreSQL cannot store it
            options.refuse(where, error)
            row = [cell.replace("\0", "").encode(errors="replace").decode() for cell in row]
        if place > at and _is_of_an_item(row, header, roles):
            try:
                if any(cell.strip() for cell in row[len(header) :]):
                    raise ValueError(f"there are {len(row)} cells for {len(header)} columns")
                own_id, said = read(number, row)
                said.term_ids = read_term_ids(row)
                item = _add(sheet, where, row, as_id(own_id), said)
            except ValueError as error:
                options.refuse(where, error)
                item = next((as_id(cell[:MAX_QUERY_CHARACTERS]) for cell in column_cells(row, roles["id"])), None)
                sheet.skipped.update(filter(None, [item]))
        sheet.rows.append((item, row))
    return sheet


def _is_of_an_item(row: list[str], header: list[str], roles: Roles) -> bool:
    """A row that is empty, repeats the header or sums up the others is only kept."""
    first = next((cell for cell in row if cell.strip()), None)
    is_total = folded(first or "") in TOTALS and column_cells(row, roles["image"]) in ([], [first])
    return first is not None and row != header and not is_total


def _whole_table(path: str, options: ReadOptions, before: Layout) -> tuple[Table, list[Row], bool]:
    """The table, its rows, and whether a copy in UTF-8 needs a mark for the same programs to read it."""
    rows: list[Row] = []
    size = 0
    with open_source(path) as source:
        for readings in tables_of(source, options):
            if rows:  # JSON or XML whose later records bring further keys
                rows[0] = next(readings[0].rows)
            table = readings[0] if rows else _chosen(source.name, readings, options, before)
            for row in table.rows:
                rows.append(row)
                if (size := size + len(row[1])) > MAX_CATALOGUE_CELLS:
                    raise InputError(f"{source.name}: a catalogue may have {MAX_CATALOGUE_CELLS:,} cells at most")
        if not rows:
            raise InputError(f"{source.name}: the file has no records")
        is_plain = table.sheet is None and (options.encoding or source.encoding).lower() in ("utf-8", "utf8")
    return replace(table, sample=rows[: max(len(table.sample), TITLE_ROWS)]), rows, not is_plain


def _chosen(name: str, readings: list[Table], options: ReadOptions, before: Layout) -> Table:
    """The sheet, or the separator, that gives the columns most sense."""
    fitting = {}
    for place, table in enumerate(readings):
        if found := next(_headers(table, options, before), None):
            fitting[place] = sum(map(bool, found.roles.values())), len(table.sample[found.at][1])
    if not fitting:  # the caller says what it lacks
        return max(readings, key=lambda table: max((len(row) for _, row in table.sample[:TITLE_ROWS]), default=0))
    best = max(fitting, key=lambda place: fitting[place])
    rivals = [readings[place].sheet for place in fitting if fitting[place][0] == fitting[best][0]]
    if readings[best].sheet and len(rivals) > 1:
        raise InputError(f"{name}: several sheets could be the catalogue; give --sheet: {', '.join(map(repr, rivals))}")
    return readings[best]


def _headers(table: Table, options: ReadOptions, before: Layout) -> Iterator[_Header]:
    """The rows that could be the header, since they name a column of ids or of images."""
    shop = product_layout(table, replace(options, columns={}))
    for at, (_, header) in enumerate(table.sample[:TITLE_ROWS]):
        if any(map(is_file_name, header)):
            return
        if sum(bool(cell.strip()) for cell in header) < 2:
            continue
        own_shop = shop if shop and shop.start == at + 1 else None
        guessed = guessed_roles(header, table.sample[at + 1 :])
        if own_shop:
            guessed = roles_in_shop(own_shop) | {"term_ids": guessed["term_ids"]}
        try:
            roles = settled_roles(header, guessed, before.columns, options.columns)
        except ValueError:
            continue
        if roles["id"] or roles["image"]:
            yield _Header(at, roles, own_shop and _with_roles(own_shop, guessed, roles))


def _with_roles(shop: ProductLayout, guessed: Roles, roles: Roles) -> ProductLayout:
    """The shop's own layout, changed where the user has chosen other columns."""
    columns = shop.columns.copy()
    categories = [place for place in columns["category"] if place in roles["terms"]]
    columns |= {"category": categories, "tag": [place for place in roles["terms"] if place not in categories]}
    columns |= {"image": roles["image"], "text": roles["title"]}
    if roles["id"] != guessed["id"]:
        columns["item"] = roles["id"]
    return replace(shop, columns=columns)


def _header_of(table: Table, options: ReadOptions, before: Layout) -> _Header:
    # A title such as "Number, 12" may stand above the header, and names fewer roles than it.
    if found := max(_headers(table, options, before), key=lambda own: sum(map(bool, own.roles.values())), default=None):
        return found
    first = max((row for _, row in table.sample[:TITLE_ROWS]), key=len, default=[])
    wanted = " and ".join(map(repr, filter(None, options.columns.values()))) or "a column of ids or of images"
    raise InputError(
        f"{table.name}: no row names {wanted}; the table starts with {', '.join(map(cells.shown, first[:12]))}. "
        f"Name them with {options.column_flag('id')}=HEADER {options.column_flag('image')}=HEADER"
    )


def _without_results(rows: list[Row], header_at: int) -> list[Row]:
    """The columns that an export added are written anew by the next one, and are no evidence."""
    header = rows[header_at][1]
    if not set(RESULT_HEADERS) <= set(header):
        return rows
    added = {header.index(name) for name in RESULT_HEADERS}
    return [(number, [cell for place, cell in enumerate(row) if place not in added]) for number, row in rows]


def _refuse_lost_roles(name: str, roles: Roles, before: Layout, options: ReadOptions) -> None:
    """A column that was only renamed would otherwise take every term or image with it."""
    for own in before.columns:
        if own.role in ("id", "image", "terms") and not roles[own.role] and own.role not in options.columns:
            if own.role == "terms" and roles["term_ids"]:
                continue
            flag = options.column_flag(own.role)
            raise InputError(
                f"{name}: the last sheet had the column {own.name!r}, and this one has nothing in its place. "
                f"Name it with {flag}=HEADER, or give {flag}= to do without"
            )


def _shop_mark(shop: ProductLayout) -> str:
    return USUAL_MARK if shop.system is DUBLIN_CORE else ","


def _list_mark(header: list[str], data: list[Row], roles: Roles, before: Layout) -> str:
    """What stands between the terms of one cell. Raises ValueError if a comma may be that, or a part of a term."""
    labels, ids = (
        [cell for place in places for cell in column(data, place) if not cell.startswith('["')]
        for places in (roles["terms"], roles["term_ids"])
    )
    if cells.may_group_digits(ids) and not _labels_show_lists(data, roles):
        ids = list(map(cells.ungrouped, ids))
    filled = ids or labels  # no id has a comma of its own
    counts = {mark: sum(mark in cell for cell in filled) for mark in (*_PLAIN_MARKS, ",", before.list_separator)}
    plain = max(_PLAIN_MARKS, key=lambda mark: counts[mark])
    if before.list_separator and counts[before.list_separator] >= counts[plain]:
        return before.list_separator
    if counts[plain] and (plain == USUAL_MARK or counts[plain] * _COMMAS_IN_TERMS >= counts[","]):
        return plain
    if not counts[","]:
        return next((mark for mark in _PLAIN_MARKS if any(mark in cell for cell in labels)), "")
    if not counts[plain] and (ids or any(is_plural(header[place]) for place in roles["terms"])):
        return ","
    example = cells.shown(next(cell for cell in filled if "," in cell))
    raise ValueError(f"it is unclear how many terms {example} holds; give --list-separator , or ; or none")


def _labels_show_lists(data: list[Row], roles: Roles) -> bool:
    """Whether the ids' commas always stand beside as many in the labels, as in `boat,sea` and `12,345`."""
    both = (["".join(column_cells(row, roles[role])) for role in ("term_ids", "terms")] for _, row in data)
    return {ids.count(",") == labels.count(",") for ids, labels in both if "," in ids and labels} == {True}


def _term_id_reader(data: list[Row], places: list[int], mark: str) -> Callable[[list[str]], list[str]]:
    """Where the sheet does not show whether `1,200` is one id or two, it is left whole for the thesaurus to settle."""
    if mark not in ("", ","):
        return lambda row: list(map(cells.ungrouped, _listed(row, places, mark, cells.item)))
    ids = [cell for place in places for cell in column(data, place)]
    has_grouped = any(cells.ungrouped(cell) != cell for cell in ids) and cells.may_group_digits(ids)
    if mark and has_grouped and any(", " in cell for cell in ids):
        mark = ", "  # its lists have a space after each comma, which a number has not
    return lambda row: _listed(row, places, mark, cells.item)


Reader = Callable[[int, list[str]], tuple[str, Item]]
"""From a row's number and cells to its id, and its images, titles and labels. It raises ValueError for a bad row."""


def _plain_reader(roles: Roles, mark: str) -> Reader:
    def read(_: int, row: list[str]) -> tuple[str, Item]:
        item = cells.item(next(iter(column_cells(row, roles["id"])), ""))
        # With no column for them, the files are taken to be named after the ids.
        names = [name for cell in column_cells(row, roles["image"]) for name in names_in(cell)]
        names = list(map(cells.image, names if roles["image"] else filter(None, [item])))
        titles = list(map(cells.caption, column_cells(row, roles["title"])))
        return item, Item("", names, titles, _listed(row, roles["terms"], mark, cells.tag))

    return read


def _listed(row: list[str], places: list[int], mark: str, check: Callable[[str], str]) -> list[str]:
    return [term for cell in column_cells(row, places) for part in split_at(mark)(cell) if (term := check(part))]


def _shop_reader(sheet: Sheet, table: Table, rows: list[Row], shop: ProductLayout, options: ReadOptions) -> Reader:
    """It gives what `index --tags` reads from the same file."""
    quiet = replace(options, on_bad_row=lambda error: None)  # `products` reports each bad row once
    by_row = {product.number: product for product in products(replace(table, rows=iter(rows)), shop, options)}
    tags: dict[str, list[str]] = {}
    if shop.columns["tag"] or shop.columns["category"]:
        for record in product_records("tags", replace(table, rows=iter(rows)), shop, quiet):
            tags.setdefault(record.image, []).append(record.values[0])
            sheet.hierarchy += record.hierarchy

    def read(number: int, row: list[str]) -> tuple[str, Item]:
        if (product := by_row.get(number)) is None:
            raise ValueError("what an earlier sheet said of this row stays")
        written = {step for keyword in product.keywords for step in keyword}
        labels = [keyword[-1] for keyword in product.keywords]
        labels += [tag for image in product.images for tag in tags.get(image, ()) if tag in written]
        return product.item, Item("", product.images, [product.title], labels)

    return read


def _add(sheet: Sheet, where: str, row: list[str], item: str, said: Item) -> str | None:
    """Add what a row says to its item, and return that. A row with no id goes by its first image."""
    if not (item := item or cells.item(next(iter(said.image_names), ""))):
        if said.labels or said.term_ids:
            raise ValueError("it has terms, but no id and no image; repeat an item's id on each of its rows")
        return None
    own = sheet.items.get(item) or Item(where)
    if len({*own.labels, *said.labels}) > MAX_TAGS_PER_IMAGE or len(said.term_ids) > MAX_TAGS_PER_IMAGE:
        raise ValueError(f"the item {cells.shown(item)} has more than {MAX_TAGS_PER_IMAGE:,} terms")
    filled = sorted((named.name, cell) for named, cell in zip(sheet.layout.columns, row, strict=False) if cell)
    sheet.items[item] = Item(
        own.where,
        _joined(own.image_names, said.image_names),
        _joined(own.titles, said.titles),
        _joined(own.labels, said.labels),
        _joined(own.term_ids, said.term_ids),
        hashlib.md5(repr((own.digest, filled)).encode(), usedforsecurity=False).hexdigest(),
    )
    return item


def _joined(earlier: list[str], later: list[str]) -> list[str]:
    return list(dict.fromkeys(filter(None, earlier + later)))
