"""tagrel.queries: each query of the click and search logs, split into terms once. It lets a survey read the logs by
query, and only for the images that changed.

OFFSET 0 keeps a subquery apart, which makes it one index look-up for each row. The planner would scan the logs instead.
"""

import json
from collections.abc import Collection, Iterator
from itertools import islice
from typing import Any

from sqlalchemy import Connection

from tagrel_index.evidence.phrases import Terms, searchable_terms
from tagrel_index.evidence.words import vocabulary_words
from tagrel_index.store.database.connection import column, pairs, run, stream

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
_SPELLED_FROM = 50  # queries
_LOGS = {
    "click": f"select image_key, query, sum(clicks)::float8 from tagrel.clicks where {_OF_IMAGES} group by 1, 2",
    "search": f"select image_key, query, rank, engine from tagrel.search_results where {_OF_IMAGES}",
}


def update(db: Connection, image_keys: Collection[str], language: str) -> None:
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
            terms=[" ".join(searchable_terms(query, language)) for query in queries],
            words=[" ".join(vocabulary_words(query, language)) for query in queries],
        )


def frequent_new_words(db: Connection, image_keys: Collection[str], min_images: int, language: str) -> list[str]:
    """The words of these images' queries that are no tag yet, and that enough images were found by.

    A query that holds a tag of several words gives no vote to those words: "hot air balloon" is not "hot". A word is
    spelled as people typed it, in the shortest of its forms.
    """
    found = pairs(
        db,
        f"""
        with new_words as (
            select word from {_ASKED}, unnest(words) word
            except select array_to_string(terms, '') from tagrel.tag_surveys
        ), holding as materialized (
            select word, query, terms
            from new_words, lateral (select * from tagrel.queries where words @> array[word] offset 0) q
        ), free as materialized (
            select word, query from holding
            except
            select word, query from holding h, unnest(h.terms) term, tagrel.tag_surveys t
            where t.terms[1] = term and cardinality(t.terms) > 1 and t.terms <@ h.terms and word = any (t.terms)
        ), frequent as (
            select word from (select distinct word, image_key from free q, {_FOUND_BY_QUERY}) pairs
            group by word having count(*) >= :min_images)
        select word, (array_agg(query order by length(query), query))[1:{_SPELLED_FROM}]
        from free join frequent using (word) group by word order by word
        """,
        keys=list(image_keys),
        min_images=min_images,
    )
    spellings = ({vocabulary_words(query, language).get(word, word) for query in own} for word, own in found.items())
    return [min(sorted(own), key=len) for own in spellings]


def images_found_by(db: Connection, forms: Collection[Terms]) -> set[int]:
    """The images that were found by a query which holds all the terms of one of the forms."""
    sql = f"""
        with holding as materialized (
            select distinct query from jsonb_array_elements(:forms) form, lateral (
                select * from tagrel.queries where terms @> array(select jsonb_array_elements_text(form)) offset 0) q)
        select id from tagrel.images
        where key = any (array(select distinct image_key from holding q, {_FOUND_BY_QUERY}))
    """
    return set(column(db, sql, forms=json.dumps(list(forms))))


def forget(db: Connection) -> None:
    """Drop the terms, and have them worked out again."""
    if run(db, "delete from tagrel.queries"):
        resurvey(db)


def resurvey(db: Connection) -> None:
    """Mark every logged image for survey, because the logs are now read another way."""
    logged = f"select id from tagrel.images where key in (select image_key from {_LOGGED})"
    run(db, f"select tagrel._resurvey(array({logged}))")


def log(db: Connection, source: str, image_keys: Collection[str]) -> Iterator[Any]:
    """These images' rows of one log: the key, the query, and then the clicks, or the rank and the engine."""
    return stream(db, lambda *row: row, _LOGS[source], keys=list(image_keys))
