"""What is stored about cards, as one reviewer sees them. Every lit button on the pages comes from here."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

from sqlalchemy import Connection

from tagrel_index.store.database.connection import rows


class CardState(NamedTuple):
    kind: Literal["gone", "accepted", "rejected", "doubtful", "tagged", "found"]
    probability: float | None
    relevant: bool | None
    """The reviewer's own latest answer, while it counts. One that was overruled can so be given again."""
    instead: str | None
    """The other value of the tag's field that the reviewer chose. It is a no to the tag."""
    box: list[float] | None


def of(db: Connection, reviewer: str, cards: Sequence[tuple[str, str | None]]) -> list[CardState]:
    """One for each image and tag, in order. A card without a tag only asks whether its image is still there."""
    sql = """
        select
            case when i.id is null then 'gone' when a.verdict then 'accepted' when not a.verdict then 'rejected'
                when a.doubted then 'doubtful' when a.user_tagged then 'tagged' else 'found' end as kind,
            a.probability, case when own.relevant = a.verdict or other.tag is not null then a.verdict end as relevant,
            other.tag as instead, case when own.relevant and a.verdict then drawn.box end as box
        from unnest(cast(:keys as text[]), cast(:tags as text[])) with ordinality card (key, tag, place)
        cross join lateral (select tagrel._name(card.tag) offset 0) named (name)
        left join tagrel._images i on i.key = card.key
        left join lateral (
            select answer.* from tagrel._people p, tagrel._pair(
                p, named.name, (select entry_id from tagrel._active_models m where m.name = named.name)) answer
            where p.image_id = i.id and card.tag is not null limit 1) a on true
        left join lateral (
            select relevant from tagrel._all_judgments j
            where (j.image_key, j.name, j.reviewer) = (card.key, named.name, :reviewer) order by id desc limit 1
        ) own on true
        left join lateral (
            select box from tagrel._drawn_boxes b where (b.image_key, b.name) = (card.key, named.name) and a.verdict
            limit 1) drawn on true
        left join lateral (
            select tagrel.spelling(j.name) as tag
            from tagrel._standing_judgments(card.key) j join tagrel.relations r using (name)
            where not a.verdict and j.relevant and j.reviewer = :reviewer
              and r.field = (select field from tagrel.relations where name = named.name)
            order by j.id desc limit 1) other on true
        order by place
    """
    return rows(db, CardState, sql, reviewer=reviewer, keys=[key for key, _ in cards], tags=[tag for _, tag in cards])
