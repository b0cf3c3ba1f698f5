"""Owner tags, clicks, search results and captions that arrive by request.

Unlike an imported file, a row posted twice counts twice.
"""

import json
from collections.abc import Mapping, Sequence

from sqlalchemy import Connection

from tagrel_index.store.database.connection import run

_TABLES = {
    "tags": ("user_tags", "tag, position"),
    "clicks": ("clicks", "query, clicks"),
    "captions": ("captions", "text"),
    "searches": ("search_results", "query, rank, engine"),
}


def add(db: Connection, kind: str, records: Sequence[Mapping[str, object]]) -> int:
    """Each record has `image` and the columns of its kind. Returns how many were new."""
    table, columns = _TABLES[kind]
    return run(
        db,
        f"""
        insert into tagrel.{table} (image_key, {columns})
        select record ->> 'image', {columns}
        from jsonb_array_elements(:records) record, jsonb_populate_record(null::tagrel.{table}, record)
        on conflict do nothing
        """,
        records=json.dumps(records),
    )
