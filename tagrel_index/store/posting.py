"""Writes that arrive one request at a time. Unlike an imported file, a row posted twice counts twice."""

import hashlib
import json
from collections.abc import Collection, Mapping, Sequence
from pathlib import PurePosixPath

from sqlalchemy import Connection

from tagrel_index.store.database import column, lock, run, value

UPLOADS = "uploads/"

_TABLES = {
    "tags": ("user_tags", "tag, position"),
    "clicks": ("clicks", "query, clicks"),
    "searches": ("search_results", "query, rank, engine"),
}


def upload_key(db: Connection, file_name: str, content: bytes) -> str:
    """A key for an upload that was given none. Cameras reuse names, so another picture's key is never taken."""
    name = PurePosixPath(PurePosixPath(file_name.replace("\\", "/")).name or "image")
    key = f"{UPLOADS}{name}"
    lock(db, key)
    if value(db, "select content is distinct from :new from tagrel.images where key = :key", key=key, new=content):
        return f"{UPLOADS}{name.stem}-{hashlib.sha256(content).hexdigest()[:12]}{name.suffix}"
    return key


def add_image(db: Connection, key: str, content: bytes, tags: Sequence[str], owner: str | None) -> None:
    run(
        db,
        "select tagrel.add_image(:key, content => :content, tags => cast(:tags as text[]), owner => :owner)",
        key=key,
        content=content,
        tags=list(tags),
        owner=owner,
    )


def delete_image(db: Connection, key: str) -> bool:
    return run(db, "delete from tagrel.images where key = :key", key=key) > 0


def known_images(db: Connection, keys: Collection[str]) -> set[str]:
    return set(column(db, "select key from tagrel.images where key = any (cast(:keys as text[]))", keys=list(keys)))


def add_evidence(db: Connection, kind: str, records: Sequence[Mapping[str, object]]) -> int:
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


def withdraw_judgment(db: Connection, judgment_id: int) -> bool:
    return run(db, "delete from tagrel.judgments where id = :id", id=judgment_id) > 0


def withdraw_judgments(db: Connection, key: str, tag: str) -> bool:
    """Forget all that was said of a pair."""
    sql = """
        delete from tagrel.judgments
        where id in (select id from tagrel._all_judgments where image_key = :key and name = tagrel._name(:tag))
    """
    return run(db, sql, key=key, tag=tag) > 0
