"""tagrel.evidence: what the input tables say about each tag and described image, whatever the source."""

from collections.abc import Collection, Iterable, Iterator
from itertools import islice

import numpy as np
from numpy.typing import NDArray
from sqlalchemy import Connection

from tagrel_index.evidence.queries import terms, vocabulary_words
from tagrel_index.store.copying import read_arrays, write_rows
from tagrel_index.store.database import Row, column, run, stream

SOURCES = ("owner", "click", "search", "judgment")
LOGGED = """
    select image_key, query from tagrel.clicks where clicks > 0
    union all select image_key, query from tagrel.search_results
"""
_LOGS = {
    "click": "select image_key, query, sum(clicks)::float8 as clicks from tagrel.clicks group by image_key, query",
    "search": "table tagrel.search_results",
}


def split_queries(db: Connection) -> None:
    """Keep tagrel.queries to the queries in the logs, each split into terms once."""
    run(db, f"create temp table logged on commit drop as select distinct query from ({LOGGED}) logs")
    run(db, "delete from tagrel.queries q where not exists (select from logged where query = q.query)")
    unsplit = (row.query for row in stream(db, "table logged except select query from tagrel.queries"))
    while queries := list(islice(unsplit, 5000)):
        run(
            db,
            """
            insert into tagrel.queries select query, string_to_array(terms, ' '), string_to_array(words, ' ')
            from unnest(cast(:queries as text[]), cast(:terms as text[]), cast(:words as text[]))
                as given (query, terms, words)
            """,
            queries=queries,
            terms=[" ".join(terms(query)) for query in queries],
            words=[" ".join(vocabulary_words(query)) for query in queries],
        )


def candidate_rows(db: Connection, source: str) -> Iterator[Row]:
    """(tag id, tag, image id, query, ...) for the log rows whose query holds a tag's terms, grouped by tag."""
    fields = "l.clicks" if source == "click" else "l.rank, l.engine"
    return stream(
        db,
        f"""
        with candidates as materialized (
            select distinct q.query, canonical.id, t.name
            from tagrel.queries q, unnest(q.terms) term, tagrel.tags t, tagrel.tags canonical
            where t.terms[1] = term and t.terms <@ q.terms and canonical.name = coalesce(t.alias_of, t.name))
        select c.id, c.name, i.id, l.query, {fields}
        from ({_LOGS[source]}) l join candidates c using (query) join tagrel.images i on i.key = l.image_key
        order by c.name
        """,
    )


def synchronise(db: Connection, from_logs: Iterable[tuple[int, str, int, float]]) -> None:
    """Make tagrel.evidence current, and add to each tag's count of changes. Rows are (tag id, source, image id, n)."""
    run(db, "create temp table gathered (like tagrel.evidence) on commit drop")
    write_rows(db, "gathered", from_logs)
    run(
        db,
        """
        insert into gathered
        select t.id, 'owner', i.id, row_number() over (partition by i.id order by min(u.position), t.name)
        from tagrel._owner_tags u join tagrel.tags t using (name) join tagrel.images i on i.key = u.image_key
        group by t.id, i.id
        union all
        select t.id, 'judgment', i.id, case when relevant then 1 else -1 end
        from tagrel._judgments j join tagrel.tags t using (name) join tagrel.images i on i.key = j.image_key
        """,
    )
    run(db, "analyze gathered")
    run(
        db,
        """
        with current as (
            -- A query can match a tag and its alias, and must count once.
            select tag_id, source, image_id, max(strength) as strength from gathered g
            where strength <> 0 and exists (select from tagrel.vectors v where v.image_id = g.image_id)
            group by tag_id, source, image_id
        ), differing as (
            select tag_id, source, image_id, coalesce(e.strength, 0) as was, c.strength
            from current c full join tagrel.evidence e using (tag_id, source, image_id)
            where c.strength is distinct from e.strength
        ), removed as (
            delete from tagrel.evidence
            where (tag_id, source, image_id) in (select tag_id, source, image_id from differing where strength is null)
        ), written as (
            insert into tagrel.evidence select tag_id, source, image_id, strength from differing where strength <> 0
            on conflict (tag_id, source, image_id) do update set strength = excluded.strength
        )
        update tagrel.tags t set changes = changes + changed.amount from (
            select tag_id, sum(case
                when source = 'judgment' then 1e6  -- a person is waiting to see the effect
                when strength is null or was = 0 then 1
                when source = 'owner' then 0
                else abs(strength - was) / greatest(strength, was) end) as amount
            from differing group by tag_id
        ) changed where t.id = changed.tag_id
        """,
    )


def of_images(db: Connection, image_ids: NDArray[np.int64]) -> NDArray[np.void]:
    """These images' evidence; `source` indexes SOURCES."""
    return read_arrays(
        db,
        """
        select tag_id, array_position(%(sources)s::text[], source) - 1, image_id, strength from tagrel.evidence
        where image_id in (select unnest(%(ids)s::bigint[])) and strength <> 0
        """,
        {"tag_id": ">i4", "source": ">i4", "image_id": ">i8", "strength": ">f4"},
        sources=list(SOURCES),
        ids=image_ids.tolist(),
    )


def examples(db: Connection, tag_ids: Collection[int], per_source: int) -> list[int]:
    """The images that these tags' trainings may choose from: the strongest of a log, and any of the others."""
    return column(
        db,
        """
        select distinct image_id from (
            select image_id, row_number() over (
                partition by tag_id, source
                order by case when source in ('click', 'search') then -strength end, hashint8(image_id)) as place
            from tagrel.evidence where tag_id = any (:ids)
        ) ranked where place <= :limit
        """,
        ids=list(tag_ids),
        limit=per_source,
    )
