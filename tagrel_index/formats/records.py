"""Evidence files as checked records, whatever their form."""

import csv
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tagrel_index.formats.options import FORMATS, ReadOptions

__all__ = ["COLUMNS", "FORMATS", "KINDS", "ReadOptions", "Record", "read_records"]

COLUMNS = {
    "tags": ("image", "tag", "position"),
    "clicks": ("image", "query", "clicks"),
    "searches": ("image", "query", "rank", "engine"),
    "judgments": ("image", "tag", "relevant"),
}
KINDS = tuple(COLUMNS)


@dataclass(slots=True)
class Record:
    where: str
    image: str
    values: tuple[Any, ...]
    owner: str | None = None


def read_records(kind: str, path: str, options: ReadOptions | None = None) -> Iterator[Record]:
    types = {"position": int, "clicks": int, "rank": int, "relevant": lambda cell: cell in ("1", "true")}
    with Path(path).open(newline="", encoding="utf-8-sig") as file:
        for number, row in enumerate(csv.DictReader(file), 2):
            values = tuple(types.get(name, str)(row[name]) if name in row else None for name in COLUMNS[kind][1:])
            yield Record(f"{path}, row {number}", row["image"], values, row.get("owner"))
