"""tagrel.models: the versions of each tag's model. They move in 20_releases.sql."""

import json
from collections.abc import Collection
from dataclasses import dataclass
from datetime import datetime
from typing import Any, NamedTuple

from sqlalchemy import Connection

from tagrel_index.scoring.model import TagModel
from tagrel_index.store.database.connection import call, first, pairs, rows, value
from tagrel_index.store.models import held_out_scores
from tagrel_index.store.models.held_out_scores import HeldOut


@dataclass(frozen=True)
class Trained:
    """A training's outcome, with images as ids."""

    model: TagModel
    examples: int
    positives: list[int]
    hard_negatives: list[int]
    held_out: HeldOut | None = None
    written_odds: float = 1.0
    """The factor by which a pair's odds rise when its owner wrote the tag."""
    incumbent_quality: float | None = None
    rejected: bool = False


class StoredModel(NamedTuple):
    id: int
    tag_id: int
    version: int
    damaged: bool
    examples: int
    quality: float | None
    source_weights: dict[str, float]
    details: dict[str, Any]
    positives: list[int]
    hard_negatives: list[int]


class Version(NamedTuple):
    """A row of tagrel.model_versions."""

    tag: str
    version: int
    state: str
    quality: float | None
    incumbent_quality: float | None
    source_weights: dict[str, float]
    features: str
    details: dict[str, Any]
    trained_at: datetime
    reason: str | None


_STORED = f"select {', '.join(StoredModel._fields)} from tagrel.models where"


def add(db: Connection, tag_id: int, set_id: int, trained: Trained, last_judgment: int) -> None:
    """Store a new version, and choose or reject it. The caller holds the `tags` lock."""
    model = trained.model
    model_id = value(
        db,
        """
        insert into tagrel.models (
            tag_id, version, feature_set_id, visual, name_only, examples, quality, incumbent_quality, source_weights,
            written_odds, details, positives, hard_negatives, blob, last_judgment, reviewed)
        select :tag, coalesce(max(version), 0) + 1, :set, :visual, :name_only, :examples, :quality, :incumbent_quality,
            :weights, :written_odds, :details, cast(:positives as bigint[]), cast(:hard_negatives as bigint[]), :blob,
            :last_judgment,
            -- A change of its relatives brings their judgments with it, which is no review.
            exists (
                select from tagrel._training_needs where tag_id = :tag and unseen_judgments > 0 and not has_moved)
        from tagrel.models where tag_id = :tag returning id
        """,
        tag=tag_id,
        set=set_id,
        last_judgment=last_judgment,
        visual=bool(model.visual),
        name_only=bool(model.name_only),
        examples=trained.examples,
        quality=None if model.quality is None else float(model.quality),
        incumbent_quality=trained.incumbent_quality,
        weights=json.dumps(model.source_weights),
        written_odds=trained.written_odds,
        details=json.dumps(model.details),
        positives=trained.positives,
        hard_negatives=trained.hard_negatives,
        blob=model.to_bytes(),
    )
    if trained.held_out:
        held_out_scores.write(db, model_id, trained.held_out)
    call(db, "_reject_model" if trained.rejected else "_choose_model", model_id)


def chosen(db: Connection, tag_id: int, set_id: int) -> StoredModel | None:
    sql = f"{_STORED} tag_id = :tag and feature_set_id = :set and state = 'chosen'"
    return first(db, StoredModel, sql, tag=tag_id, set=set_id)


def active(db: Connection, tag: str) -> StoredModel | None:
    """By any spelling or alias of its tag."""
    sql = f"{_STORED} id = (select model_id from tagrel._active_models where name = (select tagrel._name(:tag)))"
    return first(db, StoredModel, sql, tag=tag)


def numbered(db: Connection, tag: str, version: int, set_id: int) -> StoredModel | None:
    sql = f"""
        {_STORED} version = :version and feature_set_id = :set
        and tag_id = (select id from tagrel.tags where name = tagrel._name(:tag))
    """
    return first(db, StoredModel, sql, tag=tag, version=version, set=set_id)


def versions(db: Connection, tag: str) -> list[Version]:
    """Newest first."""
    sql = "select * from tagrel.model_versions where tag = tagrel.spelling(:tag) order by version desc"
    return rows(db, Version, sql, tag=tag)


def blobs(db: Connection, ids: Collection[int]) -> dict[int, memoryview]:
    return pairs(db, "select id, blob from tagrel.models where id = any (:ids)", ids=list(ids))


def blob(db: Connection, model_id: int) -> memoryview | bytes:
    """Empty if the model has just been pruned."""
    return blobs(db, [model_id]).get(model_id, b"")


def newest_id(db: Connection) -> int:
    return int(value(db, "select coalesce(max(id), 0) from tagrel.models"))


def tags_trained_since(db: Connection, model_id: int) -> int:
    return int(value(db, "select count(distinct tag_id) from tagrel.models where id > :id", id=model_id))
