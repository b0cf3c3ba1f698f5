"""JSON and JSON Lines as tables, without holding the document in memory."""

import io
import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import chain, groupby, islice
from types import SimpleNamespace
from typing import IO, Any

import ijson

from tagrel_index.errors import InputError
from tagrel_index.formats.options import ReadOptions
from tagrel_index.formats.tables.headers import NAMES, folded
from tagrel_index.formats.tables.layout import SAMPLE_ROWS, Row, Table

MAX_NESTING = 32
_MAX_COLUMNS = 16_384  # as in a spreadsheet
HEAD_EVENTS = 10_000

Item = tuple[int, Any]
Event = tuple[str, str, Any]  # ijson's: the path, what happened there, and the value


def line_items(name: str, lines: Iterator[str], options: ReadOptions) -> Iterator[Item]:
    # pandas writes NaN for a missing value.
    decode = json.JSONDecoder(parse_int=str, parse_float=str, parse_constant=lambda c: None if c == "NaN" else c).decode
    for number, line in enumerate(lines, 1):
        try:
            if line.strip():
                yield number, decode(line)
        except json.JSONDecodeError as error:
            options.refuse(f"{name}, line {number}", f"not valid JSON: {error.msg} at column {error.colno}")
        except RecursionError:
            options.refuse(f"{name}, line {number}", f"nested more than {MAX_NESTING} deep")


def document_items(name: str, text: io.TextIOWrapper, options: ReadOptions) -> Iterator[Item]:
    """The items of a list of records, wherever the document keeps it, or of a map from each image to its tags."""
    number = 0
    with json_events(lambda: f"{name}, after item {number}" if number else name, text) as events:
        head = list(islice(events, HEAD_EVENTS))
        events = chain(head, events)
        prefix = _records_prefix(head, options)
        if prefix == "" and any(event == "start_array" and folded(path) in NAMES["image"] for path, event, _ in head):
            raise InputError(
                f"{name}: the image is a list; give one record for each image, and not a list for each key"
            )
        if prefix is not None:
            items = ijson.items(events, prefix)
        else:
            items = (
                {**value, "image": key} if isinstance(value, dict) else {"image": key, "tag": value}
                for key, value in ijson.kvitems(events, "")
            )
        for item in items:
            number += 1
            yield number, item


@contextmanager
def json_events(place: Callable[[], str], text: IO[str]) -> Iterator[Iterator[Event]]:
    """A document as a stream of events. A fault in it becomes an InputError, which `place` begins."""
    utf8 = SimpleNamespace(read=lambda size: text.read(size).replace("\ufeff", "").encode())
    try:
        # Each event carries its path, so a large buffer of brackets would take gigabytes before the depth is checked.
        yield _shallow(ijson.parse(utf8, multiple_values=True, buf_size=2048))
    except (ijson.JSONError, RecursionError) as error:
        cause = error.args[0].decode(errors="replace") if isinstance(error.args[0], bytes) else str(error)
        raise InputError(f"{place()}: not valid JSON: {' '.join(cause.split('(right here)')[0].split())}") from None


def item_tables(name: str, unit: str, items: Iterator[Item], options: ReadOptions) -> Iterator[Table]:
    """Items as rows under the keys seen so far. A key that first appears late starts a new, wider table."""
    first = list(islice(items, 1))
    if first and isinstance(first[0][1], list):
        rows = ((n, list(map(_cell, item if isinstance(item, list) else [item]))) for n, item in chain(first, items))
        yield Table.of(name, rows, unit)
        return
    header: list[str] = []
    by_key: dict[str, int] = {}
    by_name: dict[str, int] = {}

    def row_of(record: dict[str, str]) -> list[str]:
        for key in record if record.keys() - by_key.keys() else ():
            if len(by_key) >= _MAX_COLUMNS:
                raise InputError(f"{name}: the records have more than {_MAX_COLUMNS:,} different keys")
            known = folded(key) if any(folded(key) in names for names in NAMES.values()) else key
            if by_key.setdefault(key, by_name.setdefault(known, len(header))) == len(header):
                header.append(key)
        row = [""] * len(header)
        for key, cell in record.items():
            row[by_key[key]] = cell
        return row

    def batches(items: Iterator[Item]) -> Iterator[list[Row]]:
        while batch := list(islice(items, SAMPLE_ROWS)):
            rows = []
            for number, item in batch:
                try:
                    rows += [(number, row_of(record)) for record in _flat(item, 0)]
                except (ValueError, RecursionError) as error:
                    options.refuse(f"{name}, {unit} {number}", error)
            if header:
                yield rows

    for _, group in groupby(batches(chain(first, items)), lambda _: len(header)):
        yield Table.of(name, chain([(0, header.copy())], chain.from_iterable(group)), unit)


def _shallow(events: Iterator[Event]) -> Iterator[Event]:
    depth = 0
    for event in events:
        depth += event[1].startswith("start") - event[1].startswith("end")
        if depth > MAX_NESTING:
            raise RecursionError(f"nested more than {MAX_NESTING} deep")
        yield event


def _records_prefix(head: list[Event], options: ReadOptions) -> str | None:
    """The ijson path of the records, judged by the document's first events. None for a map from images to tags."""
    if not head or head[0][1] != "start_map":
        return "item"
    keys: dict[str, set[str]] = {}
    for prefix, event, value in head:
        if event == "map_key":
            keys.setdefault(prefix, set()).add(folded(value))
    image = {*NAMES["image"], folded(options.columns.get("image", "image"))}
    evidence = {*NAMES["tag"], *NAMES["query"], *map(folded, options.columns.values())}
    lists = [prefix for prefix, names in keys.items() if prefix.endswith(".item") and names & image - {"id", "name"}]
    lists += [
        prefix for prefix, names in keys.items() if prefix.endswith(".item") and names & image and names & evidence
    ]
    if lists:
        return next((prefix for prefix in lists if keys[prefix] & evidence), lists[0])
    return "" if keys.get("", set()) & image else None


def _flat(item: Any, depth: int, path: str = "") -> list[dict[str, str]]:
    """An object as records of cells. An object that lists its tags or queries as objects gives a record for each."""
    if not isinstance(item, dict):
        raise ValueError('expected an object such as {"image": ..., "tag": ...}')
    if depth > MAX_NESTING:
        raise ValueError(f"nested more than {MAX_NESTING} deep")
    record, inner = {}, None
    for key, value in item.items():
        if type(value) is str:
            record[path + key] = value
        elif isinstance(value, dict):
            record |= _flat(value, depth + 1, f"{path}{key}.")[0]
        elif inner is None and not path and _lists_evidence(key, value):
            inner = [child for entry in value for child in _flat(entry, depth + 1)]
            for child in inner if folded(key) in NAMES["tag"] else ():
                if name := next((name for name in child if folded(name) in (*NAMES["tag"], "name")), None):
                    child[key] = child.pop(name) if key == "tag" else _cell([child.pop(name)])
        else:
            record[path + key] = _cell(value)
    return [child | record for child in inner] if inner else [record]


def _lists_evidence(key: str, value: Any) -> bool:
    if not (isinstance(value, list) and value and isinstance(value[0], dict)):
        return False
    return any(folded(name) in NAMES["tag"] or folded(name) in NAMES["query"] for name in (key, *value[0]))


def _cell(value: Any) -> str:
    if isinstance(value, list):
        return json.dumps(
            [item if item is None or isinstance(item, list | dict) else _cell(item) for item in value],
            default=str,
            ensure_ascii=False,
        )
    return "" if value is None else str(value).lower() if isinstance(value, bool) else str(value)
