"""Tables in which a row is a product or a record, with several images: those of shops and archives."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import islice, pairwise

from tagrel_index.formats.image_names import FILE_NAME, is_address, is_file_name, names_in
from tagrel_index.formats.kinds import Record
from tagrel_index.formats.options import ReadOptions
from tagrel_index.formats.tables import cells
from tagrel_index.formats.tables.headers import NAMES, folded, is_dublin_core, unprefixed
from tagrel_index.formats.tables.layout import TITLE_ROWS, Table, column, place_of
from tagrel_index.formats.tables.lists import split_at
from tagrel_index.limits import MAX_TAGS_PER_IMAGE

Keyword = tuple[str, ...]  # with the categories above it, broadest first

_ROLES = {"tags": ("tag", "category"), "items": ("item",), "captions": ("text",)}  # where each kind stands
_NO_CATEGORY = "uncategorized"  # what WooCommerce files a product under when nobody has


def _at_commas(cell: str) -> list[str]:
    """WooCommerce writes a comma inside a name as `\\,`, and an ampersand as WordPress stores it."""
    names = re.split(r"(?<!\\),", cell)
    return [cells.without_entities(name.replace("\\,", ",")) for name in names if folded(name) != _NO_CATEGORY]


def _product_types(cell: str) -> list[str]:
    """Commas stand between paths, but with a space also inside names, such as `Food, Beverages & Tobacco > Tea`."""
    paths = split_at(",")(cell)
    return paths if all(">" in path for path in paths) else re.split(r",(?! )", cell)


def _subjects(cell: str) -> list[str]:
    """A subject heading often holds a comma, as `Boats, Wooden` does."""
    return re.split(r"[|;\n]|\^\^", cell)


def _subjects_or_tags(cell: str) -> list[str]:
    """Beside its subjects, an archive may list its keywords in the same way, or as Omeka does, with commas."""
    return parts if len(parts := _subjects(cell)) > 1 else _at_commas(cell)


@dataclass(frozen=True)
class System:
    """What a program heads its columns with. Each text lists folded headers."""

    name: str
    marks: str  # a table is this system's if it has `least_marks` of these, and a column of images
    least_marks: int
    roles: Mapping[str, str]  # the headers of `item`, `text`, `parent` and `id` are in the order of preference
    split_category: Callable[[str], list[str]] = _at_commas
    split_tags: Callable[[str], list[str]] = _at_commas
    rows_share_an_item: bool = False


SHOPIFY = System(
    "Shopify",
    "handle urlhandle imagesrc productimageurl",
    2,
    {
        "item": "handle urlhandle",
        "image": "imagesrc productimageurl variantimage variantimageurl",
        "tag": "tags",
        "text": "title",
    },
    rows_share_an_item=True,
)
# WooCommerce writes its headers in the shop's language. These are English, German, French and Spanish.
WOOCOMMERCE = System(
    "WooCommerce",
    """sku artikelnummer ugs type typ tipo published veroffentlicht publie publicado parent ubergeordnetesprodukt
    superior regularprice regularerpreis tarifregulier precionormal categories kategorien categorias""",
    3,
    {
        "item": "sku artikelnummer ugs id",
        "id": "id",
        "parent": "parent ubergeordnetesprodukt superior",
        "image": "images bilder imagenes",
        "tag": "tags schlagworter etiquettes etiquetas",
        "category": "categories kategorien categorias",
        "text": "name nom nombre",
    },
)
MERCHANT_FEED = System(
    "Merchant feed",
    "imagelink additionalimagelink producttype googleproductcategory price availability",
    2,
    {
        "item": "itemgroupid id",
        "image": "imagelink additionalimagelink lifestyleimagelink",
        "tag": "tags",
        "category": "producttype googleproductcategory",
        "text": "title",
    },
    _product_types,
)
DUBLIN_CORE = System(
    "Dublin Core",
    "",
    0,
    {
        "item": "identifier id",
        "tag": "tags keywords",
        "category": "subject",
        "text": "title description",
        "owner": "creator",
    },
    _subjects,
    _subjects_or_tags,
)


@dataclass
class ProductLayout:
    system: System
    start: int  # the place in the sample of the first row of data
    header: list[str]
    columns: dict[str, list[int]]  # by role

    def holds(self, kind: str) -> bool:
        return any(self.columns[role] for role in _ROLES.get(kind, ()))


@dataclass
class Product:
    number: int  # of its row
    item: str
    images: list[str]
    keywords: list[Keyword]
    title: str
    owner: str | None


def product_layout(table: Table, options: ReadOptions) -> ProductLayout | None:
    """None unless one of the systems wrote the table. A column that the user names replaces the system's."""
    for at, (_, header) in enumerate(table.sample[:TITLE_ROWS]):
        names = [unprefixed(name) for name in header]
        systems = [SHOPIFY, MERCHANT_FEED, WOOCOMMERCE, *([DUBLIN_CORE] if any(map(is_dublin_core, header)) else [])]
        for system in systems:
            if len(set(system.marks.split()).intersection(names)) < system.least_marks:
                continue
            columns: dict[str, list[int]] = defaultdict(list)
            for role, known in system.roles.items():
                columns[role] = [index for one in known.split() for index, name in enumerate(names) if name == one]
            if system is DUBLIN_CORE:
                columns["image"] = _file_columns(table, at, names)
            for role, wanted in options.columns.items():
                if wanted and place_of(wanted, header) is None:
                    return None
                columns[role] = [index] if wanted and (index := place_of(wanted, header)) is not None else []
            if "tag" in options.columns:  # a column of categories stays one, with its paths
                columns["category"] = [index for index in columns["category"] if index in columns["tag"]]
                columns["tag"] = [index for index in columns["tag"] if index not in columns["category"]]
            if columns["image"]:
                return ProductLayout(system, at + 1, header, columns)
    return None


def _file_columns(table: Table, header_row: int, names: list[str]) -> list[int]:
    """Dublin Core has no element for the file. It stands in a column of its own, or else among the identifiers."""
    data = table.sample[header_row + 1 :]
    own = [index for index, name in enumerate(names) if name.rstrip("0123456789") in NAMES["image"]]
    of_files = [
        index
        for index, name in enumerate(names)
        if name != "title" and any(FILE_NAME.search(cell) for cell in column(data, index))
    ]
    by_stem = [index for index, name in enumerate(names) if name in ("file", "files", "filename", "image")]
    identifiers = [index for index, name in enumerate(names) if name == "identifier"]
    return [index for index in of_files if index in own] or by_stem or of_files[:1] or identifiers[:1]


def products(table: Table, layout: ProductLayout, options: ReadOptions) -> list[Product]:
    """One for each row. A further photo or a variation has the item, keywords and title of its product.

    They are held in memory, because a sorted sheet may have those rows anywhere.
    """
    system, columns = layout.system, layout.columns
    given = options.list_separator and split_at(options.list_separator)
    found: list[tuple[Product, str]] = []
    heads: dict[str, Product] = {}

    def filled(row: list[str], role: str) -> list[str]:
        return column_cells(row, columns[role])

    for number, row in islice(table.rows, layout.start, None):
        if row == layout.header or not any(row):
            continue
        item, title, owner, parent, own_id = (
            next(iter(filled(row, role)), "") for role in ("item", "text", "owner", "parent", "id")
        )
        try:
            if table.separator and any(cell.strip() for cell in row[len(layout.header) :]):
                raise ValueError(f"there are {len(row)} cells for {len(layout.header)} columns")
            tags = [(tag,) for cell in filled(row, "tag") for tag in _parts(cell, given or system.split_tags)]
            keywords = _checked([*tags, *_categories(layout, row, given or system.split_category)])
            images = _images(system, filled(row, "image"))
            item = cells.item(next(iter(_parts(item, _subjects)), "") if system is DUBLIN_CORE else item)
            product = Product(number, item, images, keywords, cells.caption(title), cells.owner(owner))
        except ValueError as error:
            options.refuse(f"{table.name}, {table.unit} {number}", error)
            continue
        found.append((product, item if system.rows_share_an_item else parent))
        for name in (item, f"id:{own_id}") if item else ():
            heads[name] = max(heads.get(name, product), product, key=lambda one: (bool(one.keywords), bool(one.title)))
    return [_under(heads.get(head), product) for product, head in found]


def column_cells(row: list[str], indexes: list[int]) -> list[str]:
    return [cell for index in indexes if index < len(row) and (cell := row[index].strip())]


def _parts(cell: str, split: Callable[[str], list[str]]) -> list[str]:
    """An element that XML or JSON repeats comes as a list already."""
    return split_at("none")(cell) if cell.startswith('["') else split(cell)


def _categories(layout: ProductLayout, row: list[str], split: Callable[[str], list[str]]) -> list[Keyword]:
    indexes = layout.columns["category"]
    if layout.system is MERCHANT_FEED:
        # Google's category stands in for a product type that is missing, unless it is only given by its number.
        own = [index for index in indexes if folded(layout.header[index]).endswith("producttype")]
        written = column_cells(row, own) or [cell for cell in column_cells(row, indexes) if not cell.isdecimal()]
    else:
        written = column_cells(row, indexes)
    return [tuple(path.split(">")) for cell in written for path in _parts(cell, split)]


def _checked(keywords: list[Keyword]) -> list[Keyword]:
    tidied = dict.fromkeys(tuple(filter(None, map(cells.tag, keyword))) for keyword in keywords)
    if len(tidied) > MAX_TAGS_PER_IMAGE:
        raise ValueError(f"there are more than {MAX_TAGS_PER_IMAGE:,} tags")
    return [keyword for keyword in tidied if keyword]


def _images(system: System, written: list[str]) -> list[str]:
    if system is DUBLIN_CORE:
        # Beside its pictures, a record may list a transcript, or an identifier that is no file.
        names = [name for cell in written for part in _parts(cell, _subjects) for name in names_in(part)]
        names = list(filter(is_file_name, names)) or [name for name in names if not is_address(name)]
    else:
        names = [name for cell in written for name in names_in(cell)]
    return list(dict.fromkeys(map(cells.image, names)))


def _under(head: Product | None, product: Product) -> Product:
    if head is None:
        return product
    keywords = list(dict.fromkeys([*head.keywords, *product.keywords]))
    return replace(product, item=head.item, keywords=keywords, title=product.title or head.title)


def product_records(kind: str, table: Table, layout: ProductLayout, options: ReadOptions) -> Iterator[Record]:
    """A product with no photo gives none. A category gives its last step as the tag, and the rest as its parents."""
    found = products(table, layout, options)
    filed_under = defaultdict(set)
    for keyword in {keyword for product in found for keyword in product.keywords}:
        for parent, step in pairwise(keyword):
            filed_under[step].add(parent)
    given = set()
    for product in found:
        where = f"{table.name}, {table.unit} {product.number}"
        hierarchy = tuple((step, parent) for keyword in product.keywords for parent, step in pairwise(keyword))
        values: list[tuple[str] | tuple[str, int]]
        if kind == "tags":
            # Shoes under both Men and Women imply neither, so each product gets its own parent as a tag.
            tags = [keyword[-1] for keyword in product.keywords]
            tags += [parent for step, parent in hierarchy if len(filed_under[step]) > 1]
            values = [(tag, place) for place, tag in enumerate(dict.fromkeys(tags), 1)]
        else:
            values = [(text,)] if (text := product.item if kind == "items" else product.title) else []
        for image in product.images:
            for value in values:
                if (image, value[0]) not in given:
                    given.add((image, value[0]))
                    yield Record(where, image, value, product.owner, hierarchy if kind == "tags" else ())
