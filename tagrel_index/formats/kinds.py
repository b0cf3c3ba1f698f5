"""The kinds of evidence, and the one shape in which every reader gives them."""

from dataclasses import dataclass
from typing import Any, Literal

from tagrel_index.boxes import Box

COLUMNS = {
    "tags": ("image", "tag", "position"),
    "clicks": ("image", "query", "clicks"),
    "searches": ("image", "query", "rank", "engine"),
    "judgments": ("image", "tag", "relevant"),
    "items": ("image", "item"),
    "captions": ("image", "text"),
}
CatalogueField = Literal["id", "image", "title", "terms", "term_ids"]
# The columns that a table of the kind may have besides.
EXTRA_COLUMNS = {
    "tags": ("owner", "relevant"),
    "clicks": ("time",),
    "judgments": ("reviewer", "judged_at", "box"),
}


@dataclass(slots=True)
class Record:
    where: str  # "tags.csv, row 12"
    image: str
    values: tuple[Any, ...]  # the kind's columns after the image
    owner: str | None = None
    hierarchy: tuple[tuple[str, str], ...] = ()  # (tag, parent), from a keyword or a category that is a path
    time: str | None = None  # a click's as the log wrote it, and a judgment's in ISO form
    reviewer: str | None = None
    exported_id: int | None = None  # a judgment's id, in the table that `tagrel judgments` prints
    box: Box | None = None  # of a judgment
    other_names: tuple[str, ...] = ()  # what else the image may be called, should `image` fit none
