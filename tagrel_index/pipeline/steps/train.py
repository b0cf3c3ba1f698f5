"""The train step: learn a new version of each tag's model, and hold it back if it is clearly worse."""

import logging
from dataclasses import asdict, dataclass

import numpy as np
from sqlalchemy import Connection

from tagrel_index.evaluation.comparison import clearly_worse
from tagrel_index.evidence.collection import column as column_of
from tagrel_index.learning.recipe import Recipe
from tagrel_index.learning.training import MIN_JUDGED, Learned, NotLearnable, learn_tag
from tagrel_index.limits import MAX_VECTOR_LENGTH_RATIO
from tagrel_index.pipeline.caches.collections import Loaded, recipe_for
from tagrel_index.pipeline.caches.workbench import Workbench
from tagrel_index.pipeline.steps.vector_checks import too_long
from tagrel_index.scoring.grid import Grid
from tagrel_index.scoring.scorer import Scorer
from tagrel_index.store import (
    counters,
    evidence,
    failures,
    feature_sets,
    held_out_scores,
    jobs,
    models,
    stored_settings,
    tag_surveys,
    trainings,
)
from tagrel_index.store.database import autocommit
from tagrel_index.store.feature_sets import StoredSet
from tagrel_index.store.held_out_scores import HeldOut
from tagrel_index.store.jobs import Batch
from tagrel_index.store.models import StoredModel, Trained

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class _Wave:
    """What the tags of one batch share."""

    bench: Workbench
    db: Connection
    stored: StoredSet
    loaded: Loaded
    recipe: Recipe
    suspect_below: float


def train(bench: Workbench, batch: Batch) -> None:
    with autocommit(bench.engine) as db:
        stored, wanted = feature_sets.for_training(db), tag_surveys.wanted_among(db, batch.subjects)
        if not (wanted and stored and stored.width):
            with batch.result():
                return
        wave = _prepare(bench, db, stored, wanted)
        tags = {column: tag for column, tag in enumerate(wave.loaded.tags) if tag.id in wanted}
        outcomes = {tag: _learn(wave, column) for column, tag in tags.items()}
    with batch.result(locking="tags") as db:
        held = batch.still_held(db)  # a rollback or a cancellation takes its tag's job away
        for tag, outcome in outcomes.items():
            if tag.id in held:
                if isinstance(outcome, Trained):
                    models.add(db, tag.id, stored.id, outcome)
                trainings.record(db, stored.id, tag, wave.loaded.size, outcome if isinstance(outcome, str) else None)
        # Such a vector was stored when there were too few others to measure it by.
        for image, ratio in wave.loaded.oversized.items():
            if ratio > MAX_VECTOR_LENGTH_RATIO:
                failures.record(db, "redescribe", image, too_long(ratio))
        jobs.enqueue(db, "release")


def _prepare(bench: Workbench, db: Connection, stored: StoredSet, tag_ids: set[int]) -> _Wave:
    settings, features = stored_settings.read(db), bench.features(stored)
    recipe = recipe_for(settings, features)
    needs_grid = recipe.kernel == "intersection" and not feature_sets.fitted(db, stored.id, "grid")
    if needs_grid and len(sample := bench.samples.current(db, stored).vectors):
        grid = Grid.fit(sample, features is not None and features.histograms)
        feature_sets.fix(db, stored.id, "grid", grid.to_bytes())
        counters.bump(db, "collection")
    loaded = bench.collections.load(db, stored, features, evidence.examples(db, tag_ids, 2 * recipe.max_positives))
    _mention_wordnet(db, loaded.collection.wordnet is not None)
    return _Wave(bench, db, stored, loaded, recipe, settings.suspect_below)


def _learn(wave: _Wave, column: int) -> Trained | str:
    """A new version, or the reason why there is none."""
    tag, ids, needed = wave.loaded.tags[column], wave.loaded.image_ids, wave.recipe.min_examples
    incumbent = models.chosen(wave.db, tag.id, wave.stored.id)
    if not len(ids):
        return "no image has been described yet"
    if incumbent and not incumbent.damaged and tag.examples < needed <= incumbent.examples:
        return f"it has {tag.examples} of the {needed} examples needed"  # its name alone would give a poorer model
    try:
        learned = learn_tag(wave.loaded.collection, column, wave.recipe)
    except NotLearnable as reason:
        return str(reason)
    learned.model.details["features"] = wave.stored.identity
    incumbent_quality, worse = _compare(wave, learned, incumbent)
    return Trained(
        learned.model,
        tag.examples,
        ids[learned.positives].tolist(),
        ids[learned.hard_negatives].tolist(),
        _held_out(wave, column, learned),
        incumbent_quality,
        rejected=worse,
    )


def _held_out(wave: _Wave, column: int, learned: Learned) -> HeldOut:
    """The held-out scores by which owner tags are doubted.

    Those are the scores of the images that carry the tag. An image that the model was trained against may be given the
    tag later, so it is included if the model's own score would accuse it and the held-out one would not.
    """
    collection, rows = wave.loaded.collection, learned.held_out_rows
    own = learned.held_out_labels | np.isin(rows, column_of(collection.presence, column)[0])
    cleared = (learned.negative_probabilities >= wave.suspect_below) & ~np.isin(learned.negatives, rows[own])
    negatives, fair = learned.negatives[cleared], learned.negative_probabilities[cleared]
    biased = Scorer([learned.model], collection.grid).score(collection.vectors[negatives])
    accused = biased.probability[:, 0] < wave.suspect_below
    return HeldOut(
        wave.loaded.image_ids[np.concatenate([rows[own], negatives[accused]])],
        np.concatenate([learned.held_out_scores[own], biased.score[accused, 0]]).astype(np.float32),
        np.concatenate([learned.held_out_probabilities[own], fair[accused]]).astype(np.float32),
    )


def _compare(wave: _Wave, learned: Learned, incumbent: StoredModel | None) -> tuple[float | None, bool]:
    """The chosen model's quality on the new one's held-out images, and whether to hold the new one back.

    It never is when a person asked for the difference, by choosing another method or by judging.
    """
    if not incumbent or incumbent.damaged or incumbent.quality is None:
        return None, False
    if incumbent.details["recipe"] != asdict(wave.recipe) or not (
        model := wave.bench.scorers.read(wave.db, incumbent.id)
    ):
        return None, False
    collection, rows = wave.loaded.collection, learned.held_out_rows
    scores = Scorer([model], collection.grid).score(collection.vectors[rows]).score[:, 0]
    fair = held_out_scores.substituted(wave.db, incumbent.id, wave.loaded.image_ids[rows], scores)
    quality, worse = clearly_worse(learned.held_out_labels, learned.held_out_scores, fair)
    return quality, worse and abs(learned.model.details["judgments"] - incumbent.details["judgments"]) < MIN_JUDGED


def _mention_wordnet(db: Connection, present: bool) -> None:
    if counters.write(db, "wordnet_missing", int(not present)) and not present:
        log.warning(
            "WordNet is not installed, so tags are related by co-occurrence alone. "
            "To add it: apt-get install wordnet-base wordnet-sense-index (or brew install wordnet)"
        )
