"""tagrel.sidecar_rejections: the machine tags that people removed from sidecars, each of which is a "no"."""

import json
from collections.abc import Sequence
from typing import NamedTuple

from sqlalchemy import Connection

from tagrel_index.store.database.connection import column, run

_SEEN = "jsonb_to_recordset(cast(:seen as jsonb)) seen (key text, rejected text[], present text[])"


class Seen(NamedTuple):
    """What an image's files say now."""

    key: str
    rejected: list[str]
    present: list[str]  # its keywords, and the machine tags in its sidecars


def follow(db: Connection, images: Sequence[Seen]) -> int:
    """Store a "no" for each new rejection, and withdraw that of a tag that was put back. Returns how many are new."""
    seen = json.dumps([image._asdict() for image in images])
    run(
        db,
        f"""
        with over as (
            delete from tagrel.sidecar_rejections r using {_SEEN} where r.image_key = key and tag <> all (rejected)
            returning tag, judgment_id, present)
        delete from tagrel.judgments j using over
        where j.id = judgment_id and j.name in (select tagrel.normalize_tag(unnest(present)))
        """,
        seen=seen,
    )
    return run(
        db,
        f"""
        with judged as (
            insert into tagrel.judgments (image_key, tag, relevant, reviewer)
            select key, gone, false, 'sidecar' from {_SEEN} join tagrel.images using (key), unnest(rejected) gone
            where not exists (select from tagrel.sidecar_rejections r where (r.image_key, r.tag) = (key, gone))
            returning image_key, tag, id)
        insert into tagrel.sidecar_rejections table judged on conflict do nothing
        """,
        seen=seen,
    )


def overruled(db: Connection, key: str) -> list[str]:
    """The image's rejected tags that have since been judged right in tagrel, or whose "no" was withdrawn."""
    sql = """
        select tag from tagrel.sidecar_rejections r
        where image_key = :key and not exists (
            select from tagrel._latest_judgments j
            where j.image_key = :key and j.name = tagrel._name(r.tag) and not relevant)
    """
    return column(db, sql, key=key)
