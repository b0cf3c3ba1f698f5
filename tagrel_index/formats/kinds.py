"""The kinds of evidence, and the one shape in which every reader gives them."""

from dataclasses import dataclass
from typing import Any

COLUMNS = {
    "tags": ("image", "tag", "position"),
    "clicks": ("image", "query", "clicks"),
    "searches": ("image", "query", "rank", "engine"),
    "judgments": ("image", "tag", "relevant"),
    "items": ("image", "item"),
}


@dataclass(slots=True)
class Record:
    where: str  # "tags.csv, row 12"
    image: str
    values: tuple[Any, ...]  # the kind's columns after the image
    owner: str | None = None
    parents: tuple[str, ...] = ()  # for a keyword, those directly above it in the file's hierarchy
