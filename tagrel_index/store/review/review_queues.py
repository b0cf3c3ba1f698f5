"""The review queues: pairs of an image and a tag, those most worth a person's time first."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

from sqlalchemy import Connection

from tagrel_index.store.database.connection import rows
from tagrel_index.store.results import suspect_tags

Queue = Literal["doubtful", "missing", "uncertain", "disputed"]


class Card(NamedTuple):
    image_key: str
    tag: str
    probability: float
    user_tagged: bool
    suggestion: str | None = None
    said_yes: Sequence[str | None] = ()
    said_no: Sequence[str | None] = ()


# An array, because the planner turns EXISTS into a scan of the whole table for each model.
_OWNED = "m.name = any (array(select name from tagrel._owner_tags where image_key = p.image_key))"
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


def _scan(condition: str, direction: str) -> str:
    """One model's unjudged pairs in the order of its index, so that the cost does not grow with the collection."""
    return f"""(
        select p.image_key, s.probability, s.score, {_OWNED} as user_tagged
        from tagrel.scores s, lateral (  -- OFFSET 0 keeps this a look-up for each score
            select image_key from tagrel._unjudged_pairs
            where image_id = s.image_id and entry_id = m.entry_id offset 0) p
        where s.entry_id = m.newest_entry_id and {condition} and starts_with(p.image_key, :prefix)
        order by s.probability {direction} limit {_SHARE})
    """


def _per_model(scans: str, order: str) -> str:
    # Among all tags, one that the pictures do not predict would fill the queue with coin tosses.
    # An early entry has scored too few images to serve under a prefix.
    return f"""
        with asked as materialized (
            select *, coalesce(case when :prefix = '' then early_entry_id end, entry_id) as newest_entry_id
            from tagrel._active_models where name = (select tagrel._name(:tag)) or (:tag is null and visual))
        select image_key, m.tag, probability, user_tagged from asked m, lateral ({scans}) pairs
        order by {order}, image_key limit :limit
    """


_QUEUES = {
    "missing": _per_model(_scan(f"s.probability >= 0.5 and not {_OWNED}", "desc"), "probability desc, score desc"),
    "uncertain": _per_model(
        f"""
        select asked.*, row_number() over (partition by low order by probability) / weight as turn
        from {_TENTHS} tenths, lateral {_scan("s.probability >= low and s.probability < high", "asc")} asked
        """,
        "turn, abs(probability - 0.5)",
    ),
    "disputed": """
        select image_key, tag, verdict::integer::real as probability, yes as said_yes, no as said_no, exists (
            select from tagrel._owner_tags u where u.image_key = d.image_key and u.name = tagrel._name(d.tag)
        ) as user_tagged
        from tagrel.disagreements d where not settled and (:tag is null or tag = tagrel.spelling(:tag))
            and starts_with(image_key, :prefix)
        order by image_key, tag limit :limit
    """,
}


def queue(db: Connection, name: Queue, tag: str | None, limit: int, key_prefix: str = "") -> list[Card]:
    """For one tag or for all."""
    if name == "doubtful":
        doubted = suspect_tags.most_doubted(db, tag, limit, key_prefix)
        return [Card(**suspect._asdict(), user_tagged=True) for suspect in doubted]
    return rows(db, Card, _QUEUES[name], tag=tag, limit=limit, prefix=key_prefix)
