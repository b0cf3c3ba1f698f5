"""The tables that a file holds, whether it is CSV, a workbook, JSON or XML."""

import re
from collections.abc import Iterator
from pathlib import Path

from tagrel_index.errors import InputError
from tagrel_index.formats.options import ReadOptions
from tagrel_index.formats.tables.delimited import delimited_tables
from tagrel_index.formats.tables.documents import document_items, item_tables, line_items
from tagrel_index.formats.tables.layout import Table
from tagrel_index.formats.text import Source, as_text, lines_of

_CONTAINERS = ("csv", "tsv", "json", "jsonl", "xlsx", "xml")
_NOT_TABLES = {
    b"\xd0\xcf\x11\xe0": "an old or encrypted Excel file; save it as .xlsx or CSV",
    b"PAR1": "a Parquet file; export it as CSV or JSON Lines",
    b"%PDF-": "a PDF file; export the table as CSV or .xlsx",
    b"SQLite format 3": "an SQLite database; export the table as CSV",
    b"\xff\xd8\xff": "an image; to read keywords, give its folder",
    b"\x89PNG": "an image; to read keywords, give its folder",
}
_XML = re.compile(r"<(\?xml|!--|!doctype|[a-z_][\w:.-]*(\s+[\w:.-]+\s*=|\s*/?>\s*<))", re.IGNORECASE)
_SNIFFED_BYTES = 1 << 12


def container_of(source: Source, options: ReadOptions) -> str:
    """Judged by the content before the name: an extension is often wrong, and standard input has none."""
    for magic, what in _NOT_TABLES.items():
        if source.head.startswith(magic):
            raise InputError(f"{source.name}: this is {what}")
    if source.head.startswith(b"PK\x03\x04"):
        return "xlsx"
    if options.format in _CONTAINERS:
        return options.format
    # XML names its own encoding. Without the zero bytes of UTF-16, it begins alike in all of them.
    if _XML.match(source.head[:_SNIFFED_BYTES].replace(b"\0", b"").decode("ascii", "ignore").lstrip()):
        return "xml"
    name, start = Path(source.name).name.lower().removesuffix(".gz"), source.start(options.encoding)
    if not start and options.ids is None:
        raise InputError(f"{source.name}: the file is empty")
    first = re.split(r"[\r\n]", start, maxsplit=1)[0].rstrip()
    if re.match(r"""\{\s*["}]|\[\s*[\[{"\]]""", start):
        one_a_line = first[0] + first[-1] in ("{}", "[]") and not re.match(r"\[\s*[\[{]", first)
        more = start[len(first) :].lstrip()[:1] == first[0]
        return "jsonl" if one_a_line and (more or name.endswith((".jsonl", ".ndjson"))) else "json"
    if name.endswith((".json", ".jsonl", ".ndjson")):
        return "json" if name.endswith(".json") else "jsonl"
    return "csv"


def tables_of(source: Source, options: ReadOptions) -> Iterator[list[Table]]:
    """Each list has the ways to read one table: by each likely separator, or from each sheet. Read only one of them.

    JSON and XML give a further list whenever their records bring a new key late.
    """
    container, name = container_of(source, options), source.name
    if container == "xlsx":
        from tagrel_index.formats.tables.workbooks import sheet_tables  # openpyxl is slow to load

        yield from sheet_tables(source, options)
        return
    if container == "xml":
        from tagrel_index.formats.tables.markup import outline, record_items

        root = next(iter(outline(source.head)), "")
        if root.lower() == "html" or source.head.lstrip()[:14].lower() == b"<!doctype html":
            raise InputError(f"{name}: this is a web page; save its table as CSV or .xlsx")
        unit, items = "line", record_items(source, root)
    elif container == "json":
        unit, items = "item", document_items(name, as_text(source, options.encoding), options)
    else:
        lines = lines_of(as_text(source, options.encoding), name)
        if container != "jsonl":
            yield delimited_tables(name, lines, options)
            return
        unit, items = "line", line_items(name, lines, options)
    for table in item_tables(name, unit, items, options):
        yield [table]
