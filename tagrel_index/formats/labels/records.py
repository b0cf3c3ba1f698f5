"""Evidence as checked records, from a file of any form or from the keywords in a folder of images."""

import re
from collections.abc import Iterator
from pathlib import Path

from tagrel_index.errors import InputError
from tagrel_index.formats.kinds import COLUMNS, EXTRA_COLUMNS, Record
from tagrel_index.formats.labels import research
from tagrel_index.formats.options import FORMATS, ReadOptions
from tagrel_index.formats.tables.delimited import delimited_tables
from tagrel_index.formats.tables.documents import document_items, item_tables, line_items
from tagrel_index.formats.tables.rows import table_records
from tagrel_index.formats.text import Source, as_text, lines_of, open_source

KINDS = tuple(COLUMNS)
_RESEARCH = {
    "clickture": ("clicks", research.clickture),
    "webupv": ("searches", research.webupv),
    "lemmtags": ("tags", research.lemmtags),
    "concepts": ("judgments", research.concepts),
}
_NOT_TABLES = {
    b"\xd0\xcf\x11\xe0": "an old or encrypted Excel file; save it as .xlsx or CSV",
    b"PAR1": "a Parquet file; export it as CSV or JSON Lines",
    b"\xff\xd8\xff": "an image; to read keywords, give its folder",
    b"\x89PNG": "an image; to read keywords, give its folder",
}


def read_records(kind: str, path: str, options: ReadOptions | None = None) -> Iterator[Record]:
    """Stream the records of one of KINDS from a file, from standard input (`-`) or from a folder.

    A bad row raises InputError with its file, row and cause, or goes to `options.on_bad_row`. What is wrong with the
    file as a whole always raises.
    """
    path, options = str(path), options or ReadOptions()
    _check(kind, options)
    if path != "-" and Path(path).is_dir():
        if kind == "tags":
            from tagrel_index.formats.photos.keywords import folder_records  # the image libraries are slow to load

            yield from folder_records(Path(path), options)
        elif kind == "judgments":
            yield from research.concept_folder(Path(path), options)
        else:
            raise InputError(f"{path}: this is a folder; {kind} are read from a file")
        return
    with open_source(path) as source:
        yield from _file_records(kind, source, options)


def _check(kind: str, options: ReadOptions) -> None:
    fields = (*COLUMNS[kind], *EXTRA_COLUMNS.get(kind, ()))
    if unknown := options.columns.keys() - fields:
        raise InputError(f"--column {min(unknown)}=...: the fields of {kind} are {', '.join(fields)}")
    fitting = [name for name in FORMATS if name not in _RESEARCH or _RESEARCH[name][0] == kind]
    if options.format not in (None, *fitting):
        raise InputError(f"--format {options.format}: {kind} come as {', '.join(fitting)}")
    if options.decimal not in (None, ".", ","):
        raise InputError(f"--decimal {options.decimal}: give . or ,")


def _file_records(kind: str, source: Source, options: ReadOptions) -> Iterator[Record]:
    for magic, what in _NOT_TABLES.items():
        if source.head.startswith(magic):
            raise InputError(f"{source.name}: this is {what}")
    if options.format == "xlsx" or source.head.startswith(b"PK\x03\x04"):
        from tagrel_index.formats.tables.workbooks import workbook_records  # openpyxl is slow to load

        yield from workbook_records(kind, source, options)
        return
    name, text = source.name, as_text(source, options.encoding)
    start = source.head[: 1 << 20].decode(text.encoding, "ignore").lstrip("\ufeff \t\r\n")
    if not start and options.ids is None:
        raise InputError(f"{name}: the file is empty")
    form, lines = options.format or _format(kind, name, start, options), lines_of(text, name)
    if form in _RESEARCH:
        yield from _RESEARCH[form][1](name, lines, options)
    elif form in ("json", "jsonl"):
        items = document_items(name, text, options) if form == "json" else line_items(name, lines, options)
        for table in item_tables(name, "item" if form == "json" else "line", items, options):
            yield from table_records(kind, [table], options)
    else:
        yield from table_records(kind, delimited_tables(name, lines, options), options)


def _format(kind: str, name: str, start: str, options: ReadOptions) -> str:
    """Guess the format, by the content before the name: an extension is often wrong, and standard input has none."""
    name, first = Path(name).name.lower().removesuffix(".gz"), re.split(r"[\r\n]", start, maxsplit=1)[0].rstrip()
    if re.match(r"""\{\s*["}]|\[\s*[\[{"\]]""", start):
        one_a_line = first[0] + first[-1] in ("{}", "[]") and not re.match(r"\[\s*[\[{]", first)
        more = start[len(first) :].lstrip()[:1] == first[0]
        return "jsonl" if one_a_line and (more or name.endswith((".jsonl", ".ndjson"))) else "json"
    if name.endswith((".json", ".jsonl", ".ndjson")):
        return "json" if name.endswith(".json") else "jsonl"
    if options.columns or options.separator or options.no_header:
        return "csv"
    if kind == "searches" and (options.ids or re.fullmatch(r"([^\s,;]+ \d+ [gby]( |$))+", first)):
        return "webupv"
    if kind == "tags" and re.search(r"id\.userid\.|lemmtags|rawtags", name):
        return "lemmtags"
    if kind == "clicks" and re.fullmatch(r'[^\t"]+\t[^\t]+\t\d+', first):
        return "clickture"
    labelled = all(re.fullmatch(r"[^\s,;|]+\s+[+-]?\d(\.0+)?\s*|", line) for line in start.splitlines()[:2])
    if kind == "judgments" and name.endswith(".txt") and labelled:
        return "concepts"
    return "csv"
