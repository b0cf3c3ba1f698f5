"""Rows out, as CSV that is safe to open in a spreadsheet, as JSON or as JSON Lines."""

import csv
import json
import math
import re
from collections.abc import Iterable, Sequence
from datetime import date, time
from decimal import Decimal
from typing import Any, Literal, TextIO

# Matches text that a spreadsheet would run as a formula. Such text gets an apostrophe on writing, and loses one on
# reading. The pattern also matches it behind apostrophes of its own, so that every text survives that round trip.
FORMULA = re.compile(r"'*(?:\s*[=+\-@\uff1d\uff0b\uff0d\uff20]|[\t\r])")


def write_rows(
    header: Sequence[str], rows: Iterable[Sequence[Any]], stream: TextIO, form: Literal["csv", "json", "jsonl"]
) -> None:
    """Write rows as they arrive. Numbers stay numbers; in CSV, text that would run as a formula gets an apostrophe."""
    if form == "csv":
        plain = csv.writer(stream, lineterminator="\n")
        quoted = csv.writer(stream, lineterminator="\n", quoting=csv.QUOTE_ALL)
        plain.writerow(map(_cell, header))
        for row in rows:
            cells = [_cell(value) for value in row]
            # Before Python 3.13 the writer leaves a lone carriage return bare, which would start a new row.
            (quoted if any(type(cell) is str and "\r" in cell for cell in cells) else plain).writerow(cells)
        return
    lines = (json.dumps(dict(zip(header, map(_plain, row), strict=True)), ensure_ascii=False) for row in rows)
    if form == "jsonl":
        stream.writelines(line + "\n" for line in lines)
        return
    stream.write("[")
    stream.writelines((",\n" if number else "\n") + line for number, line in enumerate(lines))
    stream.write("\n]\n")


def _cell(value: Any) -> Any:
    if type(value) is not str:
        value = value if isinstance(value, float | Decimal) else _plain(value)
        if isinstance(value, bool | list | dict):
            return json.dumps(value, ensure_ascii=False)
    return "'" + value if isinstance(value, str) and FORMULA.match(value) else value


def _plain(value: Any) -> Any:
    """A value from the database or from numpy as one that JSON can hold."""
    if value is None or isinstance(value, str | int):
        return value
    if isinstance(value, Decimal) and value.is_finite() and value == value.to_integral_value():
        return int(value)
    if isinstance(value, float | Decimal):
        return float(value) if math.isfinite(value) else None
    if isinstance(value, bytes | memoryview):
        return "\\x" + value.hex()
    if isinstance(value, date | time):
        return value.isoformat()
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, dict):
        return {str(key): _plain(item) for key, item in value.items()}
    return _plain(value.tolist()) if hasattr(value, "tolist") else str(value)
