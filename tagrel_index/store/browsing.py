"""Images and tags a page at a time."""

from collections.abc import Sequence

from sqlalchemy import Connection

from tagrel_index.store.database import Row, column, rows, value


def images(
    db: Connection, keys: Sequence[str] | None = None, prefix: str = "", limit: int = 100, offset: int = 0
) -> Sequence[Row]:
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


def preview(db: Connection, key: str) -> Row | None:
    """None for an unknown image; its `preview` is None for an image without one."""
    sql = "select preview from tagrel.images i left join tagrel.descriptions on image_id = i.id where key = :key"
    return next(iter(rows(db, sql, key=key)), None)


def likeliest_tags(db: Connection, key: str, limit: int) -> list[str]:
    sql = """
        select tag from tagrel.relevance join tagrel._active_models using (tag)
        where image_key = :key and visual order by probability desc limit :limit
    """
    return column(db, sql, key=key, limit=limit)


def probably_showing(db: Connection, keys: Sequence[str], tag: str) -> set[str]:
    sql = """
        select image_key from tagrel._relevance
        where name = tagrel._name(:tag) and probability >= 0.5 and image_key = any (cast(:keys as text[]))
    """
    return set(column(db, sql, keys=list(keys), tag=tag))


def accepted(db: Connection, keys: Sequence[str], tags: Sequence[str]) -> set[str]:
    """Those of the images that were judged to show every one of the tags."""
    sql = """
        select image_key from tagrel._judgments where relevant and image_key = any (cast(:keys as text[]))
        group by image_key having array_agg(name) @> array(select tagrel._name(unnest(cast(:tags as text[]))))
    """
    return set(column(db, sql, keys=list(keys), tags=list(tags))) if keys else set()


def tags(
    db: Connection, containing: str = "", state: str | None = None, limit: int = 100, offset: int = 0
) -> Sequence[Row]:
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


def models_of(db: Connection, tags: Sequence[str]) -> Sequence[Row]:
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


def covers(db: Connection, tags: Sequence[str]) -> dict[str, list[str]]:
    """The keys of each tag's best few images."""
    found = rows(
        db,
        """
        select tag, array(
            select i.key from tagrel.scores s join tagrel.images i on i.id = s.image_id
            where s.model_id = m.model_id
              and not exists (select from tagrel._judgments where image_key = i.key and name = m.name and not relevant)
            order by s.probability desc limit 4) as keys
        from tagrel._active_models m where tag = any (cast(:tags as text[]))
        """,
        tags=list(tags),
    )
    return {row.tag: row.keys for row in found}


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
