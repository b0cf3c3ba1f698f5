"""The click and search logs, as the survey reads them: by query, and only for the images that changed."""

from collections.abc import Iterator, Sequence
from itertools import islice

from sqlalchemy import Connection

from tagrel_index.evidence.queries import terms, vocabulary_words
from tagrel_index.store.database import Row, column, run, stream

_LOGGED = """(
    select image_key, query from tagrel.clicks where clicks > 0
    union all select image_key, query from tagrel.search_results) logged
"""
# OFFSET 0 makes it one index look-up for each query. The planner would scan the logs instead.
_FOUND_BY_QUERY = f"lateral (select image_key from {_LOGGED} where logged.query = q.query offset 0) found"
_OF_SURVEYED = "image_key in (select key from surveyed)"
_LOGS = {
    "click": f"""
        select image_key, query, sum(clicks)::float8 as clicks from tagrel.clicks where {_OF_SURVEYED}
        group by image_key, query
    """,
    "search": f"select * from tagrel.search_results where {_OF_SURVEYED}",
}


def split_queries(db: Connection) -> None:
    """Keep tagrel.queries to the queries in the logs, each split into terms once."""
    run(
        db,
        f"""
        with dropped as (delete from tagrel.dropped_queries returning query)
        delete from tagrel.queries q
        where query = any (array(table dropped)) and not exists (select from {_FOUND_BY_QUERY})
        """,
    )
    own = f"lateral (select query from {_LOGGED} where image_key = key offset 0) own"
    run(db, f"create temp table asked on commit drop as select distinct query from surveyed, {own}")
    run(db, "analyze asked")
    unknown = "select query from asked where not exists (select from tagrel.queries where query = asked.query)"
    unsplit = (row.query for row in stream(db, unknown))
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


def frequent_new_words(db: Connection, min_images: int) -> Sequence[str]:
    """The words of the surveyed images' queries that are no tag yet, and that enough images were found by.

    A query that holds a tag of several words gives no vote to those words: "hot air balloon" is not "hot".
    """
    return column(
        db,
        f"""
        with new_words as (
            select distinct word from asked join tagrel.queries using (query), unnest(words) word
            where length(word) <= 160 and not exists (select from tagrel.tags where terms = array[word])
              and not exists (select from tagrel.tags where name = tagrel.normalize_tag(word))
        ), holding as materialized (
            select word, query, terms
            from new_words, lateral (select * from tagrel.queries where words @> array[word] offset 0) q
        ), free as materialized (
            select word, query from holding
            except
            select word, query from holding h, unnest(h.terms) term, tagrel.tags t
            where t.terms[1] = term and cardinality(t.terms) > 1 and t.terms <@ h.terms and word = any (t.terms))
        select word from (select distinct word, image_key from free q, {_FOUND_BY_QUERY}) pairs
        group by word having count(*) >= :min_images order by word
        """,
        min_images=min_images,
    )


def seek_new_tags(db: Connection) -> int:
    """Mark for survey the other images that a new or newly aliased tag's queries found. Returns how many."""
    return run(
        db,
        f"""
        with sought as (update tagrel.tags set sought_in_logs = true where not sought_in_logs returning terms),
        holding as materialized (
            select distinct query from (select * from sought where terms <> '{{}}') t,
                lateral (select * from tagrel.queries where terms @> t.terms offset 0) q)
        insert into tagrel.unsurveyed_images
        select id, false from tagrel.images i
        where key = any (array(select distinct image_key from holding q, {_FOUND_BY_QUERY}))
          and not exists (select from surveyed where id = i.id)
        """,
    )


def resurvey(db: Connection) -> None:
    """Mark every logged image for survey, because the logs are now read another way."""
    logged = f"select id from tagrel.images where key in (select image_key from {_LOGGED})"
    run(db, f"select tagrel._resurvey(array({logged}))")


def candidate_rows(db: Connection, source: str) -> Iterator[Row]:
    """(tag id, tag, image id, query, ...) for the surveyed log rows whose query holds a tag's terms, grouped by tag."""
    fields = "l.clicks" if source == "click" else "l.rank, l.engine"
    return stream(
        db,
        f"""
        with candidates as materialized (
            select distinct q.query, canonical.id, t.name
            from asked join tagrel.queries q using (query), unnest(q.terms) term, tagrel.tags t, tagrel.tags canonical
            where t.terms[1] = term and t.terms <@ q.terms and canonical.name = coalesce(t.alias_of, t.name))
        select c.id, c.name, i.id, l.query, {fields}
        from ({_LOGS[source]}) l join candidates c using (query) join surveyed i on i.key = l.image_key
        order by c.name
        """,
    )
