"""The review queues: unjudged pairs of an image and a tag, those most worth a person's time first."""

from collections.abc import Sequence
from typing import Literal

from sqlalchemy import Connection

from tagrel_index.store.database import Row, rows

Queue = Literal["doubtful", "missing", "uncertain"]

# Arrays, because the planner turns EXISTS into a scan of the whole table for each model.
_OWNED = "m.name = any (array(select name from tagrel._owner_tags where image_key = i.key))"
_JUDGED = "m.name = any (array(select name from tagrel._all_judgments where image_key = i.key))"
# The more tags take part, the fewer pairs each one offers.
_SHARE = "least(:limit, 1 + 1000 / (select greatest(count(*), 1) from asked))"


# Close calls teach most, but asked alone they show only one slice of the ranking. So each tenth of the probability
# takes turns, as often as p (1 - p) says. Among many tags, only the middle tenths are looked at.
_TENTHS = f"""(
    select (tenth / 10.0)::real as low, (case tenth when 9 then 2 else (tenth + 1) / 10.0 end)::real as high,
        (tenth + 0.2) * (9.8 - tenth) as weight
    from generate_series(0, 9) tenth order by weight desc limit {_SHARE})
"""


def _scan(condition: str, direction: str) -> str:
    """One model's unjudged pairs in the order of its index, so that the cost does not grow with the collection."""
    return f"""(
        select i.key as image_key, s.probability, s.score, {_OWNED} as user_tagged
        from tagrel.scores s join tagrel.images i on i.id = s.image_id
        where s.model_id = m.model_id and {condition} and not {_JUDGED}
        order by s.probability {direction} limit {_SHARE})
    """


def _per_model(scans: str, order: str) -> str:
    # Among all tags, one that the pictures do not predict would fill the queue with coin tosses.
    return f"""
        with asked as (
            select * from tagrel._active_models where name = (select tagrel._name(:tag)) or (:tag is null and visual))
        select image_key, m.tag, probability, user_tagged from asked m, lateral ({scans}) pairs
        order by {order}, image_key limit :limit
    """


_QUEUES = {
    "doubtful": """
        select image_key, tag, probability, true as user_tagged from tagrel.suspect_tags s
        where (:tag is null or tag = tagrel.spelling(:tag))
          and not exists (select from tagrel._judged_pairs j where j.image_key = s.image_key and j.tag = s.tag)
        order by probability, image_key, tag limit :limit
    """,
    "missing": _per_model(_scan(f"s.probability >= 0.5 and not {_OWNED}", "desc"), "probability desc, score desc"),
    "uncertain": _per_model(
        f"""
        select asked.*, row_number() over (partition by low order by probability) / weight as turn
        from {_TENTHS} tenths, lateral {_scan("s.probability >= low and s.probability < high", "asc")} asked
        """,
        "turn, abs(probability - 0.5)",
    ),
}


def queue(db: Connection, name: Queue, tag: str | None, limit: int) -> Sequence[Row]:
    """Rows of (image_key, tag, probability, user_tagged), for one tag or for all."""
    return rows(db, _QUEUES[name], tag=tag, limit=limit)
