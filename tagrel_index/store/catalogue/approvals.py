"""The terms that may go back into the catalogue: those that a reviewer accepted, or that an audit certified."""

from typing import Literal, NamedTuple

from sqlalchemy import Connection

from tagrel_index.store.database.connection import rows, run


class Approval(NamedTuple):
    item: str
    tag: str
    label: str
    term_id: str | None
    proposed_by: Literal["owner", "model", "reviewer"] | None
    """None for a judgment that is older than this record."""
    reviewers: list[str | None]
    """Those whose latest answer is yes, the earliest first. It is empty for a term that is only certified."""
    audit_id: int | None
    min_precision: float | None


def listed(db: Connection) -> list[Approval]:
    """An item has a term if one of its images does. The broader terms that follow from it are left out."""
    sql = """
        with accepted as materialized (
            select item, standing.name, j.id, j.reviewer, j.proposed_by,
                last_value(j.relevant) over (partition by image_key, standing.name, j.reviewer order by j.id
                    rows between current row and unbounded following) as still_says_yes, j.relevant
            from (select distinct item, image_key from tagrel._item_images
                where image_key in (select image_key from tagrel.judgments where relevant)) judged
            cross join lateral tagrel._standing_judgments(image_key) standing
            join tagrel.judgments j using (image_key)
            where standing.relevant and tagrel._name(j.tag) = standing.name
        ), by_reviewers as (
            select item, name, (array_agg(proposed_by order by id))[1] as proposed_by,
                array_agg(reviewer order by id) filter (where still_says_yes) as reviewers
            from accepted where relevant group by item, name
        ), by_audits as (
            select distinct on (item, t.name) item, t.name, audit_id, a.min_precision::float8
            from tagrel.certified c join tagrel._item_images using (image_key)
            join tagrel.tags t on t.spelling = c.tag join tagrel.audit_records a on a.id = audit_id
            order by item, t.name, a.min_precision desc, audit_id)
        select item, tag, coalesce(t.label, tag) as label, t.term_id, coalesce(reviewers, '{}') as reviewers,
            case when audit_id is null then proposed_by else 'model' end as proposed_by, audit_id, min_precision
        from by_reviewers full join by_audits using (item, name) left join tagrel._tags t using (name),
            coalesce(t.spelling, (select min(j.tag) from tagrel.judgments j where j.name = by_reviewers.name)) tag
        where t.hidden is not true order by item, label, tag
    """
    run(db, "set local jit = off")
    return rows(db, Approval, sql)
