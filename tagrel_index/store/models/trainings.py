"""tagrel.trainings: what each tag's last training saw, and so which tags are due for another."""

from datetime import datetime
from typing import NamedTuple

from sqlalchemy import Connection

from tagrel_index.store.database import counters
from tagrel_index.store.database.connection import column, run
from tagrel_index.store.inputs import vectors
from tagrel_index.store.vocabulary.tag_surveys import SurveyedTag

MOST_JUDGMENTS_THAT_WAIT = 500  # so that a team which never pauses still teaches its models


class Size(NamedTuple):
    """How many images are described, and how many of those have evidence."""

    images: int
    evidenced: int


def size(db: Connection, set_id: int) -> Size:
    return Size(vectors.population(db, set_id), counters.read(db, "evidenced"))


def due(db: Connection, set_id: int, share: float, now: Size) -> list[int]:
    """The wanted tags that have a reason to be trained. `share` is how much of a tag's evidence may change before.

    A field's values are learned against each other, so they are due together, except one that was just rolled back.
    A value whose training is under way has called up the others already, and does not call them up again.
    """
    return column(
        db,
        """
        with tags as (
            select t.tag_id, t.name, t.field, last.rolled_back_at is not null as rolled_back,
                last.tag_id is null
                or (last.phrase, last.relations) <> (t.phrase, t.relations)
                or unseen_judgments > 0  -- a person is waiting to see the effect
                or unseen_evidence >= greatest(1, :share * last.examples)
                or :evidenced >= 2 * greatest(last.evidenced_images, 10)
                -- A model that leans on its name learns from untagged images too.
                or (m.id is not null and m.quality is null and :images >= 4 * last.images) as outdated,
                last.obstacle is not null
                    and (:images >= 1.25 * last.images or :evidenced <> last.evidenced_images) as may_work_now,
                exists (select from tagrel.jobs j where j.kind = 'train' and j.subject = t.tag_id) as under_way
            from tagrel._training_inputs t
            join tagrel._training_needs needs using (tag_id)
            left join tagrel.trainings last on last.tag_id = t.tag_id and last.feature_set_id = :set
            left join tagrel.models m on m.tag_id = t.tag_id and m.feature_set_id = :set and m.state = 'chosen'
            where t.wanted
              and not exists (select from tagrel.failed_jobs f where f.kind = 'train' and f.subject = t.tag_id))
        select tag_id from tags
        where not rolled_back and (
            outdated or may_work_now
            or field in (select field from tags where outdated and not rolled_back and not under_way)
            or (under_way and field in (select field from tags where outdated and not rolled_back)))
        order by field, name
        """,
        set=set_id,
        share=share,
        images=now.images,
        evidenced=now.evidenced,
    )


def being_reviewed(db: Connection, tag_ids: list[int]) -> set[int]:
    """Those of the tags that have a model and new judgments, but not so many that they are worth a version now."""
    sql = """
        select tag_id from tagrel._training_needs join tagrel._active_models using (tag_id)
        where tag_id = any (:ids) and unseen_judgments between 1 and :most
    """
    return set(column(db, sql, ids=tag_ids, most=MOST_JUDGMENTS_THAT_WAIT))


def record(db: Connection, set_id: int, tag: SurveyedTag, seen: Size, obstacle: str | None) -> None:
    """`tag` and `seen` are as the training saw them."""
    run(db, "delete from tagrel.trainings where tag_id = :id and feature_set_id = :set", id=tag.id, set=set_id)
    run(
        db,
        """
        insert into tagrel.trainings (
            tag_id, feature_set_id, phrase, relations, examples, images, evidenced_images, evidence_changes,
            judgment_changes, obstacle)
        values (
            :id, :set, :phrase, :relations, :examples, :images, :evidenced, :evidence_changes, :judgment_changes,
            :obstacle)
        """,
        set=set_id,
        obstacle=obstacle,
        **tag._asdict(),
        **seen._asdict(),
    )


def settle_rollbacks(db: Connection, now: Size, survey_began: datetime) -> None:
    """Count a rolled-back tag's evidence as seen, so that only later changes train it again.

    A survey that began before the rollback may have missed earlier changes, and leaves the rest to the next.
    """
    run(
        db,
        """
        update tagrel.trainings last set phrase = s.phrase, relations = s.relations, examples = s.examples,
            images = :images, evidenced_images = :evidenced, evidence_changes = s.evidence_changes,
            judgment_changes = s.judgment_changes, obstacle = null,
            rolled_back_at = case when rolled_back_at > :began then rolled_back_at end
        from tagrel._training_inputs s where s.tag_id = last.tag_id and rolled_back_at is not null
        """,
        began=survey_began,
        **now._asdict(),
    )
