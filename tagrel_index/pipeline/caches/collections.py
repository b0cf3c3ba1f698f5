"""Loading the stored vectors and evidence as the `Collection` that the maths learns from."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
from scipy import sparse
from sqlalchemy import Connection

from tagrel_index.evidence.collection import Collection, Names
from tagrel_index.evidence.wordnet import load_wordnet
from tagrel_index.features.sets import FeatureSet
from tagrel_index.learning.recipe import PRESETS, Recipe
from tagrel_index.pipeline.caches.groups import image_groups
from tagrel_index.pipeline.caches.samples import CHUNK, TRAINED_UP_TO, Sample, Samples, relative_lengths
from tagrel_index.pipeline.caches.scorers import family_columns, stored_grid
from tagrel_index.settings import CollectionSettings
from tagrel_index.store.database import counters
from tagrel_index.store.inputs import images, vectors
from tagrel_index.store.inputs.feature_sets import StoredSet
from tagrel_index.store.inputs.vectors import Ids, Vectors
from tagrel_index.store.models import name_vectors, tagging, trainings
from tagrel_index.store.vocabulary import evidence, relations, tag_surveys
from tagrel_index.store.vocabulary.tag_surveys import SurveyedTag

MAX_COLUMNS = 20_000
EXTRA_NEIGHBOURS = 64  # of an example outside the sample; searching for them all would cost more than the training


def recipe_for(settings: CollectionSettings, features: FeatureSet | None) -> Recipe:
    preset = PRESETS[settings.preset]
    suited = "intersection" if features is not None and features.histograms else preset.kernel
    return replace(
        preset,
        kernel=suited if settings.kernel == "auto" else settings.kernel,
        fusion=settings.fusion,
        seed=settings.seed,
        min_examples=settings.min_examples,
    )


@dataclass(frozen=True)
class Loaded:
    """A collection, with the database's identity of each row and column."""

    collection: Collection
    image_ids: Ids
    tags: Sequence[SurveyedTag]
    size: trainings.Size
    oversized: Mapping[int, float]
    """See `Sample.oversized`."""


class Collections:
    """Keeps the last collection, so that a wave of tags shares it. A step that outdates it bumps its counter."""

    def __init__(self, samples: Samples) -> None:
        self._samples = samples
        self._key: object = None
        self._last: Loaded | None = None
        self._asked: set[int] = set()

    def load(self, db: Connection, stored: StoredSet, features: FeatureSet | None, also: Sequence[int]) -> Loaded:
        """The sample, followed by the images in `also` that are not in it and can be trained on."""
        key = stored.token, counters.read(db, "collection")
        if self._last is None or key != self._key or not self._asked.issuperset(also):
            self._last = None
            self._last = _load(db, stored, features, self._samples.current(db, stored), also)
            self._key, self._asked = key, {*also, *self._last.image_ids.tolist()}
        return self._last


def _load(
    db: Connection, stored: StoredSet, features: FeatureSet | None, sample: Sample, also: Sequence[int]
) -> Loaded:
    tags = tag_surveys.for_training(db, MAX_COLUMNS)
    ids, matrix, neighbours, sampled = sample.ids, sample.vectors, sample.neighbours, None
    extra_ids, extra = vectors.read(db, stored, np.setdiff1d(np.array(also, dtype=np.int64), ids))
    usable = relative_lengths(extra, sample.vectors[:CHUNK]) <= TRAINED_UP_TO
    extra_ids, extra = extra_ids[usable], extra[usable]
    if len(extra_ids):
        sampled = np.arange(len(ids) + len(extra_ids)) < len(ids)
        ids, matrix = np.concatenate([ids, extra_ids]), np.concatenate([matrix, extra])
        near = sample.nearest_rows(extra, min(EXTRA_NEIGHBOURS, neighbours.shape[1]))
        padding = (0, 0), (0, neighbours.shape[1] - near.shape[1])
        neighbours = np.concatenate([neighbours, np.pad(near, padding, constant_values=-1)])
    matrices = evidence_matrices(evidence.of_images(db, ids), ids, [tag.id for tag in tags])
    judgments = matrices.pop("judgment", None)
    related = relations.read(db)
    fields, parents = family_columns([related.get(tag.name) for tag in tags])
    collection = Collection(
        matrix,
        [tag.name for tag in tags],
        evidence=matrices,
        judgments=judgments,
        owners=_numbered(images.owners(db, ids.tolist()), ids),
        sampled=sampled,
        neighbours=neighbours,
        histograms=features is not None and features.histograms,
        names=_names(db, stored, features, tags) if features is not None and features.has_names else None,
        grid=stored_grid(db, stored),
        wordnet=load_wordnet(),
        fields=fields,
        parents=parents,
        groups=image_groups(db, ids),
        tagging=tagging.of_free_tags(db, stored.id),
    )
    return Loaded(collection, ids, tags, trainings.size(db, stored.id), sample.oversized)


def evidence_matrices(found: Any, image_ids: Ids, tag_ids: Sequence[int]) -> dict[str, Any]:
    """A sparse (images, tags) matrix for each source that has any evidence."""
    found = found[np.isin(found["tag_id"], tag_ids)]
    rows, columns = positions(image_ids, found["image_id"]), positions(np.array(tag_ids), found["tag_id"])
    return {
        source: sparse.csc_array(
            (found["strength"][own].astype(np.float32), (rows[own], columns[own])), shape=(len(image_ids), len(tag_ids))
        )
        for number, source in enumerate(evidence.SOURCES)
        if (own := found["source"] == number).any()
    }


def positions(ids: Any, sought: Any) -> Ids:
    """Where each sought id stands in `ids`, which holds them all."""
    order = np.argsort(ids)
    found: Ids = order[np.searchsorted(ids, sought, sorter=order)]
    return found


def _numbered(labels: Mapping[int, str], ids: Ids) -> Ids | None:
    """A number for each image's label, and -1 for an image that has none."""
    if not labels:
        return None
    numbers = {label: number for number, label in enumerate(sorted(set(labels.values())))}
    return np.array([numbers[labels[image]] if image in labels else -1 for image in ids.tolist()], dtype=np.int64)


def _names(db: Connection, stored: StoredSet, features: FeatureSet, tags: Sequence[SurveyedTag]) -> Names:
    def matrix(part: Literal["vector", "scene"]) -> Vectors:
        known = name_vectors.read(db, stored.id, [tag.phrase for tag in tags if tag.wanted], part)
        texts = np.zeros((len(tags), stored.width or 1), dtype=np.float32)
        for column, tag in enumerate(tags):
            if tag.wanted and tag.phrase in known:
                texts[column] = known[tag.phrase]
        return texts

    return Names(matrix("vector"), features.logit_scale, features.logit_bias, matrix("scene"), features.name_boundary)
