"""tagrel.queries: each query of the click and search logs, split into terms once. It lets a survey read the logs by
query, and only for the images that changed.

OFFSET 0 keeps a subquery apart, which makes it one index look-up for each row. The planner would scan the logs instead.
"""

from collections.abc import Collection, Iterator
from itertools import islice
from typing import Any, NamedTuple

from sqlalchemy import Connection

from tagrel_index.evidence.queries import terms, vocabulary_words
from tagrel_index.store.database import column, run, stream

_LOGGED = """(
    select image_key, query from tagrel.clicks where clicks > 0
    union all select image_key, query from tagrel.search_results) logged
"""
_FOUND_BY_QUERY = f"lateral (select image_key from {_LOGGED} where logged.query = q.query offset 0) found"
_OF_IMAGES = "image_key = any (cast(:keys as text[]))"
_ASKED = f"""(
    select q.* from (select distinct query from {_LOGGED} where {_OF_IMAGES}) own,
        lateral (select * from tagrel.queries where query = own.query offset 0) q) asked
"""
_LOGS = {
    "click": f"select image_key, query, sum(clicks)::float8 from tagrel.clicks where {_OF_IMAGES} group by 1, 2",
    "search": f"select image_key, query, rank, engine from tagrel.search_results where {_OF_IMAGES}",
}


class Candidate(NamedTuple):
    """A row of a log whose query holds all the terms of a tag."""

    tag_id: int
    name: str
    """The tag's, or that of an alias of it."""
    row: tuple[Any, ...]
    """The image's key, the query, and then the clicks, or the rank and the engine."""


def update(db: Connection, image_keys: Collection[str]) -> None:
    """Add these images' new queries, and drop those that have left the logs."""
    run(
        db,
        f"""
        with dropped as (delete from tagrel.dropped_queries returning query)
        delete from tagrel.queries q
        where query = any (array(table dropped)) and not exists (select from {_FOUND_BY_QUERY})
        """,
    )
    # Sorting finishes every look-up before the first insert. A plan that was made for an empty table would
    # otherwise scan all that has been inserted since, for each query.
    unknown = f"""
        select query from (select distinct query from {_LOGGED} where {_OF_IMAGES} offset 0) own
        where (select true from tagrel.queries where query = own.query) is null order by length(query)
    """
    unsplit = stream(db, str, unknown, keys=list(image_keys))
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


def frequent_new_words(db: Connection, image_keys: Collection[str], min_images: int) -> list[str]:
    """The words of these images' queries that are no tag yet, and that enough images were found by.

    A query that holds a tag of several words gives no vote to those words: "hot air balloon" is not "hot".
    """
    return column(
        db,
        f"""
        with new_words as (
            select word from {_ASKED}, unnest(words) word where length(word) <= 160
            except select terms[1] from tagrel.tag_surveys where cardinality(terms) = 1
            except select name from tagrel.tags
        ), holding as materialized (
            select word, query, terms
            from new_words, lateral (select * from tagrel.queries where words @> array[word] offset 0) q
        ), free as materialized (
            select word, query from holding
            except
            select word, query from holding h, unnest(h.terms) term, tagrel.tag_surveys t
            where t.terms[1] = term and cardinality(t.terms) > 1 and t.terms <@ h.terms and word = any (t.terms))
        select word from (select distinct word, image_key from free q, {_FOUND_BY_QUERY}) pairs
        group by word having count(*) >= :min_images order by word
        """,
        keys=list(image_keys),
        min_images=min_images,
    )


def found_by_new_tags(db: Connection) -> set[int]:
    """The images that the queries of new or newly aliased tags found. Each such tag is sought just once."""
    sql = f"""
        with sought as (update tagrel.tag_surveys set sought_in_logs = true where not sought_in_logs returning terms),
        holding as materialized (
            select distinct query from (select * from sought where terms <> '{{}}') t,
                lateral (select * from tagrel.queries where terms @> t.terms offset 0) q)
        select id from tagrel.images
        where key = any (array(select distinct image_key from holding q, {_FOUND_BY_QUERY}))
    """
    return set(column(db, sql))


def resurvey(db: Connection) -> None:
    """Mark every logged image for survey, because the logs are now read another way."""
    logged = f"select id from tagrel.images where key in (select image_key from {_LOGGED})"
    run(db, f"select tagrel._resurvey(array({logged}))")


def candidates(db: Connection, source: str, image_keys: Collection[str]) -> Iterator[Candidate]:
    """From these images' rows of one log, grouped by name."""
    return stream(
        db,
        lambda tag_id, name, *row: Candidate(tag_id, name, row),
        f"""
        with names as materialized (
            select t.id, m.written, s.terms
            from tagrel.tag_surveys s join tagrel._meanings m on m.written_id = s.tag_id
            join tagrel.tags t using (name))
        select n.id, n.written, l.* from ({_LOGS[source]}) l
        cross join lateral (select terms from tagrel.queries where query = l.query offset 0) q
        cross join lateral (select distinct unnest(q.terms) as term) own
        join names n on n.terms[1] = own.term and n.terms <@ q.terms
        order by n.written
        """,
        keys=list(image_keys),
    )
