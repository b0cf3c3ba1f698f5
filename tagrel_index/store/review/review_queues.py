"""The review queues: pairs of an image and a tag, those most worth a person's time first."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

from sqlalchemy import Connection

from tagrel_index.store.database.connection import rows

Queue = Literal["doubtful", "missing", "uncertain", "disputed", "unfilled"]


class Card(NamedTuple):
    image_key: str
    tag: str
    probability: float
    user_tagged: bool
    suggestion: str | None = None
    said_yes: Sequence[str | None] = ()
    said_no: Sequence[str | None] = ()


# IS TRUE has the keys hashed once, where a join would go through them again for each score.
_IS_CHOSEN = """starts_with(image_key, :prefix) and (cast(:matching as text[]) is null
    or (image_key in (select tagrel.catalogue_images(cast(:matching as text[])))) is true)"""
_IS_IN_FIELD = "(:field is null or name in (select name from tagrel.relations where field = :field))"
# The more tags take part, the fewer pairs each one offers.
_MOST = "1 + 1000 / (select greatest(count(*), 1) from asked)"
_SHARE = f"least(:limit, {_MOST})"


# Close calls teach most, but asked alone they show only one slice of the ranking. So each tenth of the probability
# takes turns, as often as p (1 - p) says. Among many tags, only the middle tenths are looked at.
_TENTHS = f"""(
    select (tenth / 10.0)::real as low, (case tenth when 9 then 2 else (tenth + 1) / 10.0 end)::real as high,
        (tenth + 0.2) * (9.8 - tenth) as weight
    from generate_series(0, 9) tenth order by weight desc limit {_MOST})
"""


def _scan(stored: str, answer: str, order: str) -> str:
    """One model's pairs in the order of an index, so that the cost does not grow with the collection.

    A file of several pictures is left out, since those are asked about themselves.
    """
    return f"""(
        select a.*, s.probability, s.score
        from tagrel.scores s, lateral (  -- LIMIT keeps this a look-up for each score
            select image_key, user_tagged from tagrel._people p, tagrel._pair(p, m.name, s.entry_id)
            where p.image_id = s.image_id and {_IS_CHOSEN} and {answer}
              and not exists (select from tagrel.images where file_id = s.image_id) limit 1) a
        where s.entry_id = m.entry_id and {stored}
        order by {order} limit {_SHARE})
    """


def _per_model(scans: str, order: str | None) -> str:
    # Among all tags, one that the pictures do not predict would fill the queue with coin tosses.
    return f"""
        with asked as materialized (
            select *, is_term and name in (select name from tagrel.relations where descendants <> '{{}}') as is_heading
            from tagrel._active_models where {_IS_IN_FIELD} and (name = (select tagrel._name(:tag))
                or (:tag is null and visual and is_proposed)))
        select image_key, m.tag, probability, user_tagged from asked m, lateral ({scans}) pairs
        {f"order by {order}, image_key" if order else ""} limit :limit
    """


def _doubts(suggestion: str) -> str:
    """The most doubtful of all the stored doubts come first, and only those are looked at closely.

    They are ordered before any join, so that an index can do it.
    """
    return f"""
        select a.*, m.tag, true as user_tagged, {suggestion} as suggestion from (
            select image_id, entry_id from tagrel.scores
            where doubted and (:tag is null and :field is null or entry_id = any (array(
                select entry_id from tagrel._active_models
                where (:tag is null or name = (select tagrel._name(:tag))) and {_IS_IN_FIELD})))
            order by probability, image_id, entry_id
        ) s, lateral (select name, tag from tagrel._active_models where entry_id = s.entry_id limit 1) m, lateral (
            select image_key, probability from tagrel._people p, tagrel._pair(p, m.name, s.entry_id) pair
            where p.image_id = s.image_id and user_tagged and pair.doubted and not shown and {_IS_CHOSEN} limit 1) a
        limit :limit
    """


# Among all tags, a heading of the thesaurus is missing only where no narrower term is sure, and is never uncertain.
_NARROWEST = """case when m.is_heading and :tag is null then (
    select not tagrel._is_held_back(s.image_id, m.tag_id) from tagrel.selections chosen
    where chosen.image_id = s.image_id and m.tag_id = any (chosen.tag_ids)) else true end
"""
# A rare term's model cannot check an indexer, so the even chance that it leaves such a pair is no close call.
_CAN_CHECK = "(not m.is_term or :tag is not null or (select quality from tagrel.models where id = m.model_id) > 0)"
_ASKED_IN_TENTH = "not (m.is_heading and :tag is null) and s.probability >= low and s.probability < high"
_PROBABLE = "not s.vouched and s.probability >= tagrel._likely() and high > tagrel._likely()"
# No index has these in the order of their probability, so the oldest images in the tenth are taken.
_IMPROBABLE = "not s.vouched and high <= tagrel._likely() and high > m.floor"
_MISSING = _scan(
    f"m.is_proposed and not s.vouched and s.probability >= tagrel._likely() and {_NARROWEST}",
    "shown and source = 'model'",
    "s.probability desc",
)
_QUEUES = {
    "doubtful": _doubts("(select suggestion from tagrel._suspects where (image_id, name) = (s.image_id, m.name))"),
    "missing": _per_model(_MISSING, "probability desc, score desc"),
    "uncertain": _per_model(
        f"""
        select asked.*, row_number() over (partition by low order by probability) / weight as turn
        from {_TENTHS} tenths, lateral (
            {_scan(f"s.vouched and {_CAN_CHECK} and {_ASKED_IN_TENTH}", "verdict is null", "s.probability")}
            union all {_scan(f"{_PROBABLE} and {_ASKED_IN_TENTH}", "verdict is null", "s.probability")}
            union all {_scan(f"{_IMPROBABLE} and {_ASKED_IN_TENTH}", "verdict is null", "s.image_id >> 10")}) asked
        """,
        "turn, abs(probability - 0.5)",
    ),
    "disputed": f"""
        select image_key, tag, verdict::integer::real as probability, yes as said_yes, no as said_no, exists (
            select from tagrel._owner_tags u where u.image_key = d.image_key and u.name = tagrel._name(d.tag)
        ) as user_tagged
        from tagrel.disagreements d where not settled and (:tag is null or tag = tagrel.spelling(:tag))
            and {_IS_CHOSEN} and (select {_IS_IN_FIELD} from tagrel._name(tag) name)
        order by image_key, tag limit :limit
    """,
    # An item without a value is offered the likeliest. After a no it is not asked about again, since none may fit.
    "unfilled": f"""
        select image_key, guess.* from tagrel.missing_values v, lateral (
            select t.spelling as tag, coalesce(s.probability, 0) as probability,
                t.name in (select name from tagrel._owner_tags u where u.image_key = v.image_key) as user_tagged
            from tagrel.relations r join tagrel._tags t using (name)
            left join tagrel.tag_surveys surveyed on surveyed.tag_id = t.id
            left join tagrel.entries e on e.tag_id = t.id and e.state = 'active'
            left join tagrel.scores s on (s.image_id, s.entry_id) = (v.image_id, e.id)
            where r.field = v.field and not t.hidden and t.restricted_to is null
            order by s.probability desc nulls last, surveyed.examples desc nulls last, t.name limit 1) guess
        where (:field is null or v.field = :field) and (:tag is null or guess.tag = tagrel.spelling(:tag))
          and {_IS_CHOSEN} and not exists (
            select from tagrel._standing_judgments(v.image_key) j join tagrel.relations r using (name)
            where r.field = v.field)
        order by v.image_id limit :limit
    """,
}


def queue(
    db: Connection,
    name: Queue,
    tag: str | None,
    limit: int,
    key_prefix: str = "",
    matching: Sequence[str] = (),
    field: str | None = None,
) -> list[Card]:
    """For one tag, for the values of one field, or for all."""
    chosen = {"prefix": key_prefix, "matching": list(matching) or None}
    return rows(db, Card, _QUEUES[name], tag=tag, field=field, limit=limit, **chosen)


_UNFILTERED = {"tag": None, "field": None, "prefix": "", "matching": None}


def some_doubtful(db: Connection, limit: int) -> list[Card]:
    """The queue of all doubtful tags without its suggestions, which take most of its time."""
    return rows(db, Card, _doubts("null"), limit=limit, **_UNFILTERED)


def some_missing(db: Connection, limit: int) -> list[Card]:
    """As many cards as the queue of all missing tags would give, but the first that are met. It spares most tags."""
    return rows(db, Card, _per_model(_MISSING, None), limit=limit, **_UNFILTERED)
