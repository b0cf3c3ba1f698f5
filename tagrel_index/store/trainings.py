"""tagrel.trainings: what each tag's last training saw, and so which tags are due for another."""

from datetime import datetime
from typing import NamedTuple

from sqlalchemy import Connection

from tagrel_index.store import counters, vectors
from tagrel_index.store.database import column, run
from tagrel_index.store.tag_surveys import SurveyedTag


class Size(NamedTuple):
    """How many images are described, and how many of those have evidence."""

    images: int
    evidenced: int


def size(db: Connection, set_id: int) -> Size:
    return Size(vectors.population(db, set_id), counters.read(db, "evidenced"))


def due(db: Connection, set_id: int, share: float, now: Size) -> list[int]:
    """The wanted tags that have a reason to be trained. `share` is how much of a tag's evidence may change before."""
    return column(
        db,
        """
        select t.id from tagrel._tags t
        join tagrel._training_needs needs on needs.tag_id = t.id
        left join tagrel.trainings last on last.tag_id = t.id and last.feature_set_id = :set
        left join tagrel.models m on m.tag_id = t.id and m.feature_set_id = :set and m.state = 'chosen'
        where wanted and not exists (select from tagrel.failed_jobs f where f.kind = 'train' and f.subject = t.id)
          and (last.tag_id is null
            or last.phrase <> t.phrase
            or unseen_judgments > 0  -- a person is waiting to see the effect
            or unseen_evidence >= greatest(1, :share * last.examples)
            or :evidenced >= 2 * greatest(last.evidenced_images, 10)
            -- What kept it from a model may have gone.
            or (last.obstacle is not null and (:images >= 1.25 * last.images or :evidenced <> last.evidenced_images))
            -- A model that leans on its name learns from untagged images too.
            or (m.id is not null and m.quality is null and :images >= 4 * last.images))
        order by t.name
        """,
        set=set_id,
        share=share,
        images=now.images,
        evidenced=now.evidenced,
    )


def record(db: Connection, set_id: int, tag: SurveyedTag, seen: Size, obstacle: str | None) -> None:
    """`tag` and `seen` are as the training saw them."""
    run(db, "delete from tagrel.trainings where tag_id = :id and feature_set_id = :set", id=tag.id, set=set_id)
    run(
        db,
        """
        insert into tagrel.trainings
        values (:id, :set, :phrase, :examples, :images, :evidenced, :evidence_changes, :judgment_changes, :obstacle)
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
        update tagrel.trainings last set phrase = t.phrase, examples = s.examples, images = :images,
            evidenced_images = :evidenced, evidence_changes = s.evidence_changes, judgment_changes = s.judgment_changes,
            obstacle = null, rolled_back_at = case when rolled_back_at > :began then rolled_back_at end
        from tagrel._tags t join tagrel.tag_surveys s on s.tag_id = t.id
        where t.id = last.tag_id and rolled_back_at is not null
        """,
        began=survey_began,
        **now._asdict(),
    )
