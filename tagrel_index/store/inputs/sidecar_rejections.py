"""tagrel.sidecar_rejections: the machine tags that were removed from sidecars.

A person who removes a tag says "no" to it. But an editor that saves an older list removes tags too, and it differs only
in how many. So a few removals become judgments at once, and many wait for a person's word.
"""

import json
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from sqlalchemy import Connection

from tagrel_index.store.database.connection import column, run, stream, value

MOST_UNASKED = 4  # removals in one pass over the sidecars
MOST_UNASKED_OF_A_WHOLE_LIST = 2  # removals from one photo that leave it no machine tag

_SEEN = "jsonb_to_recordset(cast(:seen as jsonb)) seen (key text, rejected text[], present text[], machine_tags text[])"


class Seen(NamedTuple):
    """What an image's files say now."""

    key: str
    rejected: list[str]
    present: list[str]  # its keywords, and the machine tags in its sidecars
    machine_tags: list[str]


class Removals(NamedTuple):
    stored: int = 0  # as a "no", just now
    waiting: int = 0  # in the whole collection


class Removal(NamedTuple):
    image: str
    tag: str


def follow(db: Connection, images: Sequence[Seen]) -> int:
    """Note each new removal, and withdraw that of a tag that was put back. Returns how many are new.

    A removal that is not yet settled outlasts the sidecar's record of it, since it is stored nowhere else.
    """
    seen = json.dumps([image._asdict() for image in images])
    run(
        db,
        f"""
        with over as (
            delete from tagrel.sidecar_rejections r using {_SEEN}
            where r.image_key = key and tag <> all (rejected) and (
                state = 'settled' or tagrel.normalize_tag(tag) in (select tagrel.normalize_tag(unnest(present))))
            returning tag, judgment_id, present)
        delete from tagrel.judgments j using over
        where j.id = judgment_id and j.name in (select tagrel.normalize_tag(unnest(present)))
        """,
        seen=seen,
    )
    return run(
        db,
        f"""
        insert into tagrel.sidecar_rejections (image_key, tag, state)
        select key, gone, case
            when cardinality(machine_tags) = 0 and count(*) over (partition by key) > :most then 'waiting'
            else 'noticed' end
        from {_SEEN} join tagrel.images using (key), unnest(rejected) gone
        where not exists (select from tagrel.sidecar_rejections r where (r.image_key, r.tag) = (key, gone))
        on conflict do nothing
        """,
        seen=seen,
        most=MOST_UNASKED_OF_A_WHOLE_LIST,
    )


def settle(db: Connection) -> Removals:
    """End a pass over the sidecars: store its removals as judgments, unless there are many, with those that wait."""
    noticed, waiting = (_count(db, state) for state in ("noticed", "waiting"))
    if noticed + waiting <= MOST_UNASKED:
        return Removals(_judge(db, "noticed") if noticed else 0, waiting)
    run(db, "update tagrel.sidecar_rejections set state = 'waiting' where state = 'noticed'")
    return Removals(0, noticed + waiting)


def _count(db: Connection, state: str) -> int:
    return int(value(db, "select count(*) from tagrel.sidecar_rejections where state = :state", state=state))


def _judge(db: Connection, state: str) -> int:
    """Store a "no" for each removal in the state. A pair that was judged in tagrel since keeps its answer."""
    run(
        db,
        """
        with judged as (
            insert into tagrel.judgments (image_key, tag, relevant, reviewer)
            select image_key, tag, false, 'sidecar' from tagrel.sidecar_rejections r
            where state = :state and not exists (
                select from tagrel._all_judgments j
                where (j.image_key, j.name) = (r.image_key, tagrel._name(r.tag)) and j.judged_at > r.noticed_at)
            for update returning image_key, tag, id)
        update tagrel.sidecar_rejections r set judgment_id = id from judged
        where (r.image_key, r.tag) = (judged.image_key, judged.tag)
        """,
        state=state,
    )
    return run(db, "update tagrel.sidecar_rejections set state = 'settled' where state = :state", state=state)


def waiting(db: Connection) -> Iterator[Removal]:
    return stream(
        db, Removal, "select image_key, tag from tagrel.sidecar_rejections where state = 'waiting' order by 1, 2"
    )


def accept(db: Connection) -> int:
    return _judge(db, "waiting")


def dismiss(db: Connection) -> int:
    """The waiting removals get no judgment, so the next export writes their tags again."""
    return run(db, "update tagrel.sidecar_rejections set state = 'settled' where state = 'waiting'")


def unsettled(db: Connection, key: str) -> list[str]:
    sql = "select tag from tagrel.sidecar_rejections where image_key = :key and state <> 'settled'"
    return column(db, sql, key=key)


def overruled(db: Connection, key: str) -> list[str]:
    """The image's rejected tags that were since judged right in tagrel, or whose "no" was withdrawn or dismissed."""
    sql = """
        select tag from tagrel.sidecar_rejections r
        where image_key = :key and state = 'settled' and not exists (
            select from tagrel._latest_judgments j
            where j.image_key = :key and j.name = tagrel._name(r.tag) and not relevant)
    """
    return column(db, sql, key=key)
