"""The review queues: unjudged pairs of an image and a tag, those most worth a person's time first."""

from collections.abc import Sequence
from typing import Literal

from sqlalchemy import Connection

from tagrel_index.store.database import Row, rows

Queue = Literal["doubtful", "missing", "uncertain"]

_OWNED = "exists (select from tagrel._owner_tags u where u.image_key = i.key and u.name = m.name)"


def _scan(condition: str, direction: str) -> str:
    """One model's unjudged pairs in the order of its index, so that the cost does not grow with the collection."""
    return f"""(
        select i.key as image_key, s.probability, s.score, {_OWNED} as user_tagged
        from tagrel.scores s join tagrel.images i on i.id = s.image_id
        where s.model_id = m.model_id and {condition}
          and not exists (select from tagrel._judgments j where j.image_key = i.key and j.name = m.name)
        order by s.probability {direction} limit :limit)
    """


def _per_model(scans: str, order: str) -> str:
    # Among all tags, one that the pictures do not predict would fill the queue with coin tosses.
    return f"""
        select image_key, m.tag, probability, user_tagged from tagrel._active_models m, lateral ({scans}) pairs
        where m.name = tagrel._name(:tag) or (:tag is null and m.visual) order by {order}, image_key limit :limit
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
        f"{_scan('s.probability >= 0.5', 'asc')} union all {_scan('s.probability < 0.5', 'desc')}",
        "abs(probability - 0.5)",
    ),
}


def queue(db: Connection, name: Queue, tag: str | None, limit: int) -> Sequence[Row]:
    """Rows of (image_key, tag, probability, user_tagged), for one tag or for all."""
    return rows(db, _QUEUES[name], tag=tag, limit=limit)
