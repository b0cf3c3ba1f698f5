"""tagrel.search and tagrel.facets, for every front."""

import logging
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from sqlalchemy import Connection, Engine
from sqlalchemy.exc import DataError

from tagrel_index.errors import InputError
from tagrel_index.store.database.connection import (
    DATABASE_ERRORS,
    array_literal,
    autocommit,
    call,
    column,
    explain,
    is_autocommit,
    rows,
    value,
)

log = logging.getLogger(__name__)


class Query(NamedTuple):
    """The arguments of tagrel.search that say what is sought."""

    all_of: Sequence[str] = ()
    none_of: Sequence[str] = ()
    min_probability: float | None = None
    owner: str | None = None
    key_prefix: str | None = None
    among: Sequence[str] | None = None
    except_keys: Sequence[str] | None = None
    like_image: str | None = None
    phrase_vector: Sequence[float] | None = None
    like_vector: Sequence[float] | None = None
    owners_only: bool = False
    words: str | None = None
    matching: Sequence[str] = ()
    like_box: Sequence[float] | None = None
    window_weights: Sequence[float] | None = None
    sources: Mapping[str, list[float]] | None = None
    """The images that the picture of `like_vector` was cut from, each with the box. They come first, in this order."""


class Found(NamedTuple):
    image_id: int
    image_key: str
    score: float | None
    probability: float | None
    user_tagged: bool | None
    doubted: bool | None
    line: str | None
    box: list[float] | None


class Facet(NamedTuple):
    field: str | None
    tag: str
    images: int


def find(
    db: Connection, query: Query, limit: int | None = 20, offset: int = 0, replica: Engine | None = None
) -> list[Found]:
    """The workers help only if `db` is from `autocommit`, since they see nothing of a transaction that is open.

    A search that fails on the `replica` is tried on `db`.
    """
    request = _ask_workers(db, query, limit, offset)
    if replica is not None:
        try:
            with autocommit(replica) as copy:
                return _find(copy, query, limit, offset, request)
        except InputError:
            pass  # It may be about an image that has not reached the replica yet.
        except DATABASE_ERRORS as error:
            log.warning("a search failed on the replica: %s", explain(error))
    return _find(db, query, limit, offset, request)


def _ask_workers(db: Connection, query: Query, limit: int | None, offset: int) -> int | None:
    by_vector = query.like_image or query.phrase_vector or query.like_vector
    # These filters mostly leave few images, which PostgreSQL ranks by itself.
    is_narrow = query.among is not None or query.owner or query.words or query.matching
    if not by_vector or is_narrow or not limit or not is_autocommit(db):
        return None
    sql = """
        select tagrel._ask_workers(
            null, :like_image, cast(:phrase_vector as real[]), cast(:like_vector as real[]), cast(:like_box as real[]),
            cast(:window_weights as real[]), :needed, :filtered)
    """
    needed = limit + offset + len(query.except_keys or ())
    filtered = bool(query.all_of or query.none_of or query.key_prefix)
    try:
        request: int | None = value(db, sql, **_arguments(query), needed=needed, filtered=filtered)
    except DataError as error:
        raise InputError(explain(error)) from None
    return request


def _find(db: Connection, query: Query, limit: int | None, offset: int, request: int | None) -> list[Found]:
    if request is not None:
        call(db, "_await_shortlists", request)
    if not query.sources:
        return _search(db, query, limit, offset)
    # The sources must pass the filters like any other image, so they are searched for too.
    allowed = [key for key in query.sources if query.among is None or key in query.among]
    passing = {row.image_key: row for row in _search(db, query._replace(among=allowed), None, 0)}
    first = [passing[key]._replace(score=1.0, box=query.sources[key]) for key in allowed if key in passing]
    page = first[offset:][:limit]
    others = query._replace(except_keys=[*(query.except_keys or ()), *query.sources])
    return page + _search(db, others, limit and limit - len(page), max(offset - len(first), 0))


def _search(db: Connection, query: Query, limit: int | None, offset: int) -> list[Found]:
    sql = """
        select * from tagrel.search(
            cast(:all_of as text[]), cast(:none_of as text[]), :min_probability, :owner, :key_prefix, :limit, :offset,
            cast(:among as text[]), cast(:except_keys as text[]), like_image => :like_image,
            phrase_vector => cast(:phrase_vector as real[]), like_vector => cast(:like_vector as real[]),
            owners_only => :owners_only, words => :words, matching => cast(:matching as text[]),
            like_box => cast(:like_box as real[]), window_weights => cast(:window_weights as real[]))
    """
    try:
        return rows(db, Found, sql, **_arguments(query), limit=limit, offset=offset)
    except DataError as error:
        raise InputError(explain(error)) from None


def _arguments(query: Query) -> dict[str, object]:
    given = {name: list(own) if isinstance(own, tuple) else own for name, own in query._asdict().items()}
    vectors = "phrase_vector", "like_vector", "window_weights"
    return given | {name: array_literal(given[name]) for name in vectors if given[name] is not None}


def facets(db: Connection, query: Query, keys: Sequence[str]) -> list[Facet]:
    """For each tag, how many of these results of the query remain when the tag is added to it."""
    sql = "select * from tagrel._facets(cast(:keys as text[]), cast(:least as real), :owners_only)"
    return rows(db, Facet, sql, keys=list(keys), least=query.min_probability, owners_only=query.owners_only)


def unsearchable(db: Connection, words: Sequence[str]) -> list[str]:
    """The words that can find no image: blocked tags, and those with no model, no image that has them, and no file."""
    sql = """
        select word from unnest(cast(:words as text[])) word, tagrel._term(word) term
        where blocked or case when entry_id is not null or cardinality(files) > 0 then false else
            (select true from tagrel.user_tags where name = any (tagrel._names_under(term.name)) limit 1) is null
            and (select true from tagrel.judgments where name = any (tagrel._names_under(term.name)) limit 1) is null
        end
    """
    return column(db, sql, words=list(words)) if words else []


def as_meant(db: Connection, words: Sequence[str]) -> list[str]:
    """The words, with each that a search takes for a nearly spelled tag replaced by that tag."""
    sql = """
        select case when term.name = tagrel._name(word) then word else tagrel.spelling(term.name) end
        from unnest(cast(:words as text[])) with ordinality typed (word, place), tagrel._term(word) term
        order by place
    """
    return column(db, sql, words=list(words)) if words else []
