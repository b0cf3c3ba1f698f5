"""A search's results as a table, for the command line and for a download."""

from collections.abc import Sequence
from typing import Any

from sqlalchemy import Connection

from tagrel_index.store.catalogue.items import with_items
from tagrel_index.store.search.searches import Found, Query


def as_table(db: Connection, query: Query, found: Sequence[Found]) -> tuple[list[str], Sequence[Any]]:
    """The header and the rows. It has only the columns that this kind of search fills."""
    columns = ["score", "probability", "user_tagged", "doubted"] if query.all_of else ["score"]
    columns += ["line"] if query.words else []
    columns += ["box"] if any(row.box for row in found) else []
    rows = [(row.image_key, *(getattr(row, column) for column in columns)) for row in found]
    return with_items(db, ["image", *columns], rows)
