"""Images and tags a page at a time."""

from collections.abc import Sequence
from typing import Any

from sqlalchemy import Connection, Row

from tagrel_index.store.database import column, rows, value


def images(
    db: Connection, keys: Sequence[str] | None = None, prefix: str = "", limit: int = 100, offset: int = 0
) -> Sequence[Row[Any]]:
    """(id, image, owner, state, error, annotations), newest first."""
    return rows(
        db,
        """
        select i.id, i.key as image, i.owner,
            (select state from tagrel.image_status where image_id = i.id) as state,
            (select min(error) from tagrel.failures where image_key = i.key) as error,
            (select coalesce(json_agg(a order by rank), '[]')
             from (select tag, rank, probability from tagrel.annotations where image_key = i.key) a) as annotations
        from (
            select id, key, owner from tagrel.images
            where (cast(:keys as text[]) is null or key = any (cast(:keys as text[]))) and starts_with(key, :prefix)
            order by id desc limit :limit offset :offset) i
        order by i.id desc
        """,
        keys=None if keys is None else list(keys),
        prefix=prefix,
        limit=limit,
        offset=offset,
    )


def preview(db: Connection, key: str) -> Row[Any] | None:
    """None for an unknown image; its `preview` is None for an image without one."""
    sql = "select preview from tagrel.images i left join tagrel.descriptions on image_id = i.id where key = :key"
    return next(iter(rows(db, sql, key=key)), None)


def likeliest_tags(db: Connection, key: str, limit: int) -> list[str]:
    sql = "select tag from tagrel.relevance where image_key = :key order by probability desc limit :limit"
    return column(db, sql, key=key, limit=limit)


def probably_showing(db: Connection, keys: Sequence[str], tag: str) -> set[str]:
    sql = """
        select image_key from tagrel._relevance
        where name = tagrel._name(:tag) and probability >= 0.5 and image_key = any (cast(:keys as text[]))
    """
    return set(column(db, sql, keys=list(keys), tag=tag))


def tags(
    db: Connection, containing: str = "", state: str | None = None, limit: int = 100, offset: int = 0
) -> Sequence[Row[Any]]:
    """Rows of tagrel.tag_status: those that start with the text first, then those with a model, then the commonest."""
    return rows(
        db,
        """
        select s.* from tagrel.tag_status s join tagrel.tags t on t.spelling = s.tag
        where strpos(t.name, tagrel.normalize_tag(:text)) > 0 and (:state is null or s.state = :state)
        order by strpos(t.name, tagrel.normalize_tag(:text)) > 1, s.version is null, s.state = 'not_visual',
            s.examples desc, s.tag
        limit :limit offset :offset
        """,
        text=containing,
        state=state,
        limit=limit,
        offset=offset,
    )


def tag_states(db: Connection) -> dict[str, int]:
    return {row[0]: row[1] for row in rows(db, "select state, count(*) from tagrel.tag_status group by 1 order by 1")}


def models_of(db: Connection, tags: Sequence[str]) -> Sequence[Row[Any]]:
    """For each tag in turn: its spelling, whether it is known, and its active version if it has one."""
    return rows(
        db,
        """
        select coalesce(t.spelling, given) as tag, t.id is not null as known, m.version
        from unnest(cast(:tags as text[])) with ordinality asked (given, place)
        left join tagrel.tags own on own.name = tagrel.normalize_tag(given)
        left join tagrel.tags t on t.name = coalesce(own.alias_of, own.name)
        left join tagrel.models m on m.tag_id = t.id and m.state = 'active' and not t.blocked
        order by place
        """,
        tags=list(tags),
    )


def covers(db: Connection, tags: Sequence[str]) -> dict[str, str]:
    """The key of each tag's best image."""
    found = rows(
        db,
        """
        select m.tag, i.key from tagrel._active_models m, lateral (
            select image_id from tagrel.scores where model_id = m.model_id order by probability desc limit 1) best
        join tagrel.images i on i.id = best.image_id where m.tag = any (cast(:tags as text[]))
        """,
        tags=list(tags),
    )
    return {row.tag: row.key for row in found}


def aliases(db: Connection, tag: str) -> list[str]:
    return column(db, "select spelling from tagrel.tags where alias_of = tagrel._name(:tag) order by 1", tag=tag)


def learned_from(db: Connection, tag: str, part: str, limit: int) -> list[str]:
    """The keys of the active model's first `positives` or `hard_negatives`."""
    return column(
        db,
        """
        select i.key from tagrel._active_models a join tagrel.models m on m.id = a.model_id,
            unnest(case :part when 'positives' then positives else hard_negatives end) with ordinality e (id, place)
        join tagrel.images i using (id) where a.name = tagrel._name(:tag) order by place limit :limit
        """,
        tag=tag,
        part=part,
        limit=limit,
    )


def judged_images(db: Connection, tag: str) -> list[int]:
    return column(db, "select image_id from tagrel._judged_pairs where name = tagrel._name(:tag)", tag=tag)


def is_learning(db: Connection, tag: str) -> bool:
    """Whether a new version may be on its way. A fresh judgment is known only to the survey that it queued."""
    return bool(
        value(
            db,
            """
            select exists (select from tagrel.jobs where kind = 'survey')
                or exists (select from tagrel.tag_status where tag = tagrel.spelling(:tag) and training)
            """,
            tag=tag,
        )
    )


def any_worker(db: Connection) -> bool:
    return bool(value(db, "select exists (select from tagrel.worker_status)"))


def floor(db: Connection) -> float:
    return float(value(db, "select value from tagrel.settings where name = 'floor'"))
