"""Loading the stored vectors and evidence as the `Collection` that the maths learns from."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
from scipy import sparse
from sqlalchemy import Connection

from tagrel_index.evidence.collection import Collection, Names, Terms
from tagrel_index.evidence.wordnet import load_wordnet
from tagrel_index.features.sets import FeatureSet
from tagrel_index.learning.recipe import PRESETS, Recipe
from tagrel_index.pipeline.caches.file_evidence import on_parts, with_parts
from tagrel_index.pipeline.caches.groups import first_copies, item_groups
from tagrel_index.pipeline.caches.samples import CHUNK, TRAINED_UP_TO, Sample, Samples, relative_lengths
from tagrel_index.pipeline.caches.scorers import family_columns, stored_grid
from tagrel_index.settings import CollectionSettings
from tagrel_index.store.database import counters
from tagrel_index.store.inputs import images, vectors, windows
from tagrel_index.store.inputs.feature_sets import StoredSet
from tagrel_index.store.inputs.vectors import Ids, Vectors, revision_of
from tagrel_index.store.models import name_vectors, tagging, trainings
from tagrel_index.store.models.held_out_scores import HeldOut
from tagrel_index.store.review import drawn_boxes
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
    """A collection, with the database's identity of each row and column.

    Copies are one example, so they share one row: the first one's vector, with the evidence about them all.
    """

    collection: Collection
    image_ids: Ids
    tags: Sequence[SurveyedTag]
    size: trainings.Size
    oversized: Mapping[int, float]
    """See `Sample.oversized`."""
    members: Ids
    """Every image that has a row, copies included. The next two arrays run beside this one."""
    member_rows: Ids
    member_revisions: Ids

    def rows_of(self, image_ids: Ids) -> Ids:
        return self.member_rows[positions(self.members, image_ids)]

    def for_every_copy(self, held_out: HeldOut) -> HeldOut:
        """A row's held-out scores, repeated for each image that shares the row."""
        firsts = self.image_ids[self.member_rows]
        scored = np.isin(firsts, held_out.image_id)
        places = positions(held_out.image_id, firsts[scored])
        repeated = HeldOut(**{name: values[places] for name, values in vars(held_out).items()})
        return replace(repeated, image_id=self.members[scored], revision=self.member_revisions[scored])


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
            self._last = _load(db, stored, features, self._samples.current(db, stored, without_copies=True), also)
            self._key, self._asked = key, {*also, *self._last.members.tolist()}
        return self._last


def _load(
    db: Connection, stored: StoredSet, features: FeatureSet | None, sample: Sample, also: Sequence[int]
) -> Loaded:
    tags, also = tag_surveys.for_training(db, MAX_COLUMNS), with_parts(db, also)
    ids, matrix, neighbours, sampled = sample.ids, sample.vectors, sample.neighbours, None
    extra_ids, extra = vectors.read(db, stored, np.setdiff1d(np.r_[np.array(also, dtype=np.int64), sample.copies], ids))
    usable = relative_lengths(extra, sample.vectors[:CHUNK]) <= TRAINED_UP_TO
    extra_ids, extra = extra_ids[usable], extra[usable]
    members = np.r_[ids, extra_ids]
    revisions = np.r_[sample.revisions, np.array([revision_of(vector) for vector in extra], dtype=np.int64)]
    firsts = first_copies(db, members, revisions)
    firsts[: len(ids)] = np.arange(len(ids))  # the sample's rows must stay as its neighbours number them
    distinct, rows = np.unique(firsts, return_inverse=True)
    extra_ids, extra = members[distinct[len(ids) :]], extra[distinct[len(ids) :] - len(ids)]
    own_windows = sample.windows
    if len(extra_ids):
        if own_windows is not None:
            own_windows = np.concatenate([own_windows, windows.read(db, stored.id, extra_ids)])
        sampled = np.arange(len(ids) + len(extra_ids)) < len(ids)
        ids, matrix = np.concatenate([ids, extra_ids]), np.concatenate([matrix, extra])
        near = sample.nearest_rows(extra, min(EXTRA_NEIGHBOURS, neighbours.shape[1]))
        padding = (0, 0), (0, neighbours.shape[1] - near.shape[1])
        neighbours = np.concatenate([neighbours, np.pad(near, padding, constant_values=-1)])
    names = _names(db, stored, features, tags) if features is not None and features.has_names else None
    found = on_parts(db, evidence.of_images(db, members), members, rows, matrix, [tag.id for tag in tags], names).copy()
    found["image_id"] = ids[rows[positions(members, found["image_id"])]]
    matrices = evidence_matrices(found, ids, [tag.id for tag in tags])
    # Where copies were judged differently, the majority holds.
    judgments = matrices.pop("judgment").sign() if "judgment" in matrices else None
    related = relations.read(db)
    fields, parents = family_columns([related.get(tag.name) for tag in tags])
    term_columns = [column for column, tag in enumerate(tags) if tag.is_term]
    collection = Collection(
        matrix,
        [tag.name for tag in tags],
        evidence=matrices,
        judgments=judgments,
        owners=_numbered(images.owners(db, ids.tolist()), ids),
        sampled=sampled,
        neighbours=neighbours,
        histograms=features is not None and features.histograms,
        names=names,
        grid=stored_grid(db, stored),
        wordnet=load_wordnet(),
        fields=fields,
        parents=parents,
        groups=item_groups(db, members, rows),
        tagging=tagging.of_free_tags(db, stored.id),
        windows=own_windows,
        boxes={} if own_windows is None else _boxes(db, ids, tags),
        terms=Terms(term_columns, tag_surveys.unused_terms(db)) if term_columns else None,
    )
    return Loaded(collection, ids, tags, trainings.size(db, stored.id), sample.oversized, members, rows, revisions)


def evidence_matrices(found: Any, image_ids: Ids, tag_ids: Sequence[int]) -> dict[str, Any]:
    """A sparse (images, tags) matrix for each source that has any evidence. A repeated pair gets its mean."""
    found = found[np.isin(found["tag_id"], tag_ids)]
    rows, columns = positions(image_ids, found["image_id"]), positions(np.array(tag_ids), found["tag_id"])
    matrices = {}
    for number, source in enumerate(evidence.SOURCES):
        if (own := found["source"] == number).any():
            totals, counts = (
                sparse.csc_array((values, (rows[own], columns[own])), (len(image_ids), len(tag_ids)), np.float32)
                for values in (found["strength"][own].astype(np.float32), np.ones(own.sum()))
            )
            totals.data /= counts.data
            matrices[source] = totals
    return matrices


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


def _boxes(db: Connection, ids: Ids, tags: Sequence[SurveyedTag]) -> dict[int, dict[int, list[float]]]:
    """By column and row. A box on a copy is left out, since the picture of its row may be turned or cropped."""
    row_of, column_of = (
        {image: row for row, image in enumerate(ids.tolist())},
        {tag.name: column for column, tag in enumerate(tags)},
    )
    boxes: dict[int, dict[int, list[float]]] = {}
    for image, name, box in drawn_boxes.to_learn_from(db):
        if image in row_of and name in column_of:
            boxes.setdefault(column_of[name], {})[row_of[image]] = box
    return boxes


def _names(db: Connection, stored: StoredSet, features: FeatureSet, tags: Sequence[SurveyedTag]) -> Names:
    def matrix(part: Literal["vector", "scene"]) -> Vectors:
        known = name_vectors.read(db, stored.id, [tag.phrase for tag in tags if tag.wanted], part)
        texts = np.zeros((len(tags), stored.width or 1), dtype=np.float32)
        for column, tag in enumerate(tags):
            if tag.wanted and tag.phrase in known:
                texts[column] = known[tag.phrase]
        return texts

    return Names(
        matrix("vector"),
        features.logit_scale,
        features.logit_bias,
        matrix("scene"),
        features.name_boundary,
        features.window_axes,
    )
