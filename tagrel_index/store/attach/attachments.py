"""tagrel.attachment_status: the application's tables that tagrel follows, and the functions that attach them."""

from collections.abc import Mapping
from datetime import datetime
from typing import NamedTuple

from sqlalchemy import Connection

from tagrel_index.store.database.connection import call, rows, value


class Attachment(NamedTuple):
    table_name: str
    key_prefix: str
    mode: str
    related_tables: list[str]
    images: int
    pending: int
    comparing: bool
    compared_at: datetime | None
    differences: int | None
    problem: str | None


def listed(db: Connection) -> list[Attachment]:
    return rows(db, Attachment, "select * from tagrel.attachment_status order by table_name")


def attach(db: Connection, arguments: Mapping[str, object]) -> int:
    """`arguments` are those of tagrel.attach. Returns the number of the table's rows."""
    return int(value(db, _named_call("attach", arguments), **arguments))


def attach_related(db: Connection, arguments: Mapping[str, object]) -> None:
    """`arguments` are those of tagrel.attach_related."""
    value(db, _named_call("attach_related", arguments), **arguments)


def _named_call(function: str, arguments: Mapping[str, object]) -> str:
    named = (
        f'"{name}" => ' + (f"cast(:{name} as name[])" if isinstance(given, list) else f":{name}")
        for name, given in arguments.items()
    )
    return f"select tagrel.{function}({', '.join(named)})"


def detach(db: Connection, table: str, keep_images: bool | None) -> int:
    """The table may have been dropped. Returns how many of its images stay."""
    kept = "select count(*) from tagrel.attached_images where attachment_id is null"
    kept_before = value(db, kept)
    exists = value(db, "select to_regclass(:table) is not null", table=table)
    call(db, "detach" if exists else "detach_dropped", table, keep_images)
    return int(value(db, kept) - kept_before)


def compare(db: Connection, table: str | None) -> int:
    """Queue the comparison of one table, or of all. Returns how many."""
    return int(call(db, "compare_attached", table))


def watch(db: Connection) -> None:
    """Queue a comparison of each table that has changed without its trigger firing, or whose periodic one is due."""
    if value(db, "select has_function_privilege('tagrel._watch_attachments()', 'execute')"):
        call(db, "_watch_attachments")
