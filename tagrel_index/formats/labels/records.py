"""Evidence as checked records, from a file of any form or from the keywords in a folder of images."""

import re
from collections.abc import Iterator
from pathlib import Path

from tagrel_index.errors import InputError
from tagrel_index.formats.kinds import COLUMNS, EXTRA_COLUMNS, Record
from tagrel_index.formats.label_files import YAML_SUFFIXES
from tagrel_index.formats.labels import research
from tagrel_index.formats.options import FORMATS, ReadOptions
from tagrel_index.formats.tables.containers import container_of, tables_of
from tagrel_index.formats.tables.rows import table_records
from tagrel_index.formats.text import Source, as_text, lines_of, open_source
from tagrel_index.formats.tools import label_studio
from tagrel_index.formats.tools.labels import label_records
from tagrel_index.formats.tools.recognition import tool_of

_RESEARCH = {
    "clickture": ("clicks", research.clickture),
    "webupv": ("searches", research.webupv),
    "lemmtags": ("tags", research.lemmtags),
    "concepts": ("judgments", research.concepts),
}


def read_records(kind: str, path: str, options: ReadOptions | None = None) -> Iterator[Record]:
    """Stream the records of one kind from a file, from standard input (`-`) or from a folder.

    A bad row raises InputError with its file, row and cause, or goes to `options.on_bad_row`. What is wrong with the
    file as a whole always raises.
    """
    path, options = str(path), options or ReadOptions()
    _check(kind, options)
    is_folder = path != "-" and Path(path).is_dir()
    if kind == "tags" and (is_folder or path.lower().endswith(YAML_SUFFIXES)):
        from tagrel_index.formats.labels import exports  # the image libraries are slow to load

        if is_folder:
            yield from exports.export_records(Path(path), options, lambda file: read_records(kind, str(file), options))
        else:
            yield from exports.yolo_records(Path(path), options)
    elif is_folder and kind == "judgments":
        yield from research.concept_folder(Path(path), options)
    elif is_folder:
        raise InputError(f"{path}: this is a folder; {kind} are read from a file")
    else:
        with open_source(path) as source:
            yield from _file_records(kind, source, options)


def _check(kind: str, options: ReadOptions) -> None:
    fields = (*COLUMNS[kind], *EXTRA_COLUMNS.get(kind, ()))
    if unknown := options.columns.keys() - fields:
        raise InputError(f"--column {min(unknown)}=...: the fields of {kind} are {', '.join(fields)}")
    fitting = [name for name in FORMATS if name not in _RESEARCH or _RESEARCH[name][0] == kind]
    fitting = [name for name in fitting if name != "wide" or kind in ("tags", "judgments")]
    if options.format not in (None, *fitting):
        raise InputError(f"--format {options.format}: {kind} come as {', '.join(fitting)}")
    if options.decimal not in (None, ".", ","):
        raise InputError(f"--decimal {options.decimal}: give . or ,")


def _file_records(kind: str, source: Source, options: ReadOptions) -> Iterator[Record]:
    container = container_of(source, options)
    form = options.format or (_research_format(kind, source, options) if container == "csv" else None)
    if form in _RESEARCH:
        yield from _RESEARCH[form][1](source.name, lines_of(as_text(source, options.encoding), source.name), options)
        return
    may_be_a_tools = options.format != "wide" and options.about == "image"
    if may_be_a_tools and (tool := tool_of(source, container, options)):
        if kind not in tool.kinds:
            raise InputError(f"{source.name}: this is a {tool.name} file, which holds no {kind}")
        yield from label_records(kind, tool.read(source, options), options)
        return
    may_be_a_tools = may_be_a_tools and kind in ("tags", "judgments") and not options.columns.get("relevant")
    for readings in tables_of(source, options):
        exported = (label_studio.read_table(table, options) for table in readings if may_be_a_tools)
        if images := next(filter(None, exported), None):
            yield from label_records(kind, images, options)
        else:
            yield from table_records(kind, readings, options)


def _research_format(kind: str, source: Source, options: ReadOptions) -> str | None:
    name, start = Path(source.name).name.lower().removesuffix(".gz"), source.start(options.encoding)
    first = re.split(r"[\r\n]", start, maxsplit=1)[0].rstrip()
    if options.columns or options.separator or options.no_header:
        return None
    if kind == "searches" and (options.ids or re.fullmatch(r"([^\s,;]+ \d+ [gby]( |$))+", first)):
        return "webupv"
    if kind == "tags" and re.search(r"id\.userid\.|lemmtags|rawtags", name):
        return "lemmtags"
    if kind == "clicks" and re.fullmatch(r'[^\t"]+\t[^\t]+\t\d+', first):
        return "clickture"
    labelled = all(re.fullmatch(r"[^\s,;|]+\s+[+-]?\d(\.0+)?\s*|", line) for line in start.splitlines()[:2])
    if kind == "judgments" and name.endswith(".txt") and labelled:
        return "concepts"
    return None
