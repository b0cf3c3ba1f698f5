"""Scoring against stored models within a memory budget. Models that do not fit are read again for each batch."""

import logging
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, fields

import numpy as np
from sqlalchemy import Connection, Engine

from tagrel_index.errors import SetupError
from tagrel_index.pipeline.caches.mentions import Mentions
from tagrel_index.scoring.blob import CorruptModel, NewerModel
from tagrel_index.scoring.families import reconcile
from tagrel_index.scoring.grid import Grid
from tagrel_index.scoring.model import TagModel, TagProfile
from tagrel_index.scoring.scorer import Scorer, Scores
from tagrel_index.scoring.windows import Windows
from tagrel_index.store.database.connection import call
from tagrel_index.store.inputs import feature_sets, windows
from tagrel_index.store.inputs.feature_sets import StoredSet
from tagrel_index.store.inputs.vectors import Ids, Vectors
from tagrel_index.store.models import model_versions
from tagrel_index.store.models.releases import Entry
from tagrel_index.store.vocabulary.relations import Relation

log = logging.getLogger(__name__)

# Groups are cut by ranges of ids, so that one new model leaves the other groups loaded.
IDS_PER_GROUP = 512


@dataclass(frozen=True)
class Scored:
    """One column for each entry whose model could be read."""

    entries: list[Entry]
    profiles: list[TagProfile]
    scores: Scores
    unreadable: list[int]
    """The ids of the other entries."""


@dataclass(frozen=True)
class _Group:
    ids: list[int]
    profiles: list[TagProfile]
    scorer: Scorer


class Scorers:
    def __init__(self, engine: Engine, budget: int) -> None:
        self._engine = engine
        self._budget = budget
        self._kept: dict[tuple[int, ...], _Group] = {}
        self._profiles: dict[int, TagProfile] = {}

    def score(
        self,
        db: Connection,
        stored: StoredSet,
        entries: Sequence[Entry],
        vectors: Vectors,
        image_ids: Ids | None = None,
        own_windows: Windows | None = None,
    ) -> Scored:
        """`entries` are in the order of their models, as `releases.entries` gives them. Two may share a model.

        Probabilities are made consistent within each family, so give all of its entries. With `image_ids`, the
        images' own texts count too, and their windows are read once a model needs them.
        """
        mentions = Mentions(db, image_ids, {entry.model_id: entry.tag_id for entry in entries})
        model_ids, profiles = [], []
        parts = [Scores(*np.empty((3, len(vectors), 0), dtype=np.float32))]
        for group in self._loaded(db, stored, entries):
            model_ids += group.ids
            profiles += group.profiles
            if group.scorer.has_windows and own_windows is None and image_ids is not None:
                own_windows = windows.read(db, stored.id, image_ids)
            parts.append(group.scorer.score(vectors, mentions.matrix(group.ids, group.profiles), own_windows))
        column_of = {model_id: column for column, model_id in enumerate(model_ids)}
        readable = [entry for entry in entries if entry.model_id in column_of]
        columns = [column_of[entry.model_id] for entry in readable]
        joined = [np.hstack([getattr(part, field.name) for part in parts]) for field in fields(Scores)]
        if len(columns) > len(model_ids):
            joined = [np.take(values, columns, axis=1) for values in joined]
        unreadable = [entry.id for entry in entries if entry.model_id not in column_of]
        scores = reconcile(Scores(*joined), *family_columns(readable, [entry.side for entry in readable]))
        return Scored(readable, [profiles[column] for column in columns], scores, unreadable)

    def look_at_windows(self, db: Connection, stored: StoredSet, entries: Sequence[Entry]) -> bool:
        return any(group.scorer.has_windows for group in self._loaded(db, stored, entries))

    def profiles(self, db: Connection, entries: Sequence[Entry]) -> dict[int, TagProfile]:
        """By model, for those that can be read. They are small, and are kept whatever the budget."""
        sizes = {entry.model_id: entry.size for entry in entries if not entry.damaged}
        for key in self._groups({model_id: size for model_id, size in sizes.items() if model_id not in self._profiles}):
            self._open_all(db, key)
        return {model_id: self._profiles[model_id] for model_id in sizes if model_id in self._profiles}

    def keep_only(self, model_ids: Collection[int]) -> None:
        in_use = set(model_ids)
        self._kept = {key: group for key, group in self._kept.items() if in_use.issuperset(key)}
        self._profiles = {model_id: profile for model_id, profile in self._profiles.items() if model_id in in_use}

    def read(self, db: Connection, model_id: int) -> TagModel | None:
        return self._open(model_id, model_versions.blobs(db, [model_id]).get(model_id))

    def _loaded(self, db: Connection, stored: StoredSet, entries: Sequence[Entry]) -> Iterator[_Group]:
        sizes = {entry.model_id: entry.size for entry in entries if not entry.damaged}
        groups = (self._kept.get(key) or self._load(db, stored, key) for key in self._groups(sizes))
        return (group for group in groups if group.ids)

    def _groups(self, sizes: dict[int, int]) -> Iterator[tuple[int, ...]]:
        # While it loads, a group stands in memory as text, bytes and arrays, so it gets a small part of the budget.
        group: list[int] = []
        size = 0
        for model_id, own_size in sizes.items():
            if group and (size + own_size > self._budget / 16 or model_id - group[0] >= IDS_PER_GROUP):
                yield tuple(group)
                group, size = [], 0
            group.append(model_id)
            size += own_size
        if group:
            yield tuple(group)

    def _load(self, db: Connection, stored: StoredSet, key: tuple[int, ...]) -> _Group:
        opened = self._open_all(db, key)
        scorer = Scorer(list(opened.values()), stored_grid(db, stored), reconciled=False)
        group = _Group(list(opened), [model.profile for model in opened.values()], scorer)
        self._kept = {other: kept for other, kept in self._kept.items() if set(other).isdisjoint(key)}
        if sum(kept.scorer.nbytes for kept in self._kept.values()) + scorer.nbytes <= self._budget * 0.7:
            self._kept[key] = group
        return group

    def _open_all(self, db: Connection, model_ids: Sequence[int]) -> dict[int, TagModel]:
        blobs = model_versions.blobs(db, model_ids)
        opened = {model_id: model for model_id in model_ids if (model := self._open(model_id, blobs.get(model_id)))}
        self._profiles |= {model_id: model.profile for model_id, model in opened.items()}
        return opened

    def _open(self, model_id: int, blob: memoryview | None) -> TagModel | None:
        try:
            return None if blob is None else TagModel.from_bytes(blob)
        except NewerModel as error:
            raise SetupError(str(error)) from None
        except CorruptModel:
            log.warning("model %s is damaged, so its tag will be trained again", model_id)
            with self._engine.begin() as own:
                call(own, "_mark_damaged", model_id)
            return None


def family_columns(
    tags: Sequence[Entry | Relation | None], sides: Sequence[str] | None = None
) -> tuple[dict[str, list[int]], dict[int, list[int]]]:
    """The fields and the parents of these columns, as the maths takes them. Columns on two `sides` are not related."""
    if not any(tag.field or tag.ancestors for tag in tags if tag):
        return {}, {}
    placed = [(column, tag, sides[column] if sides else "") for column, tag in enumerate(tags) if tag]
    column_of = {(side, tag.name): column for column, tag, side in placed}
    values: dict[str, list[int]] = {}
    parents = {}
    for column, tag, side in placed:
        if tag.field:
            values.setdefault(side + tag.field, []).append(column)
        if above := [column_of[side, name] for name in tag.ancestors if (side, name) in column_of]:
            parents[column] = above
    return values, parents


def stored_grid(db: Connection, stored: StoredSet) -> Grid | None:
    grid = feature_sets.fitted(db, stored.id, "grid")
    return Grid.from_bytes(grid) if grid else None
