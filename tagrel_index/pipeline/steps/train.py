"""The train step: learn a new version of each tag's model, and hold it back if it is clearly worse."""

import logging
from dataclasses import asdict

import numpy as np
from sqlalchemy import Connection

from tagrel_index.evaluation.comparison import clearly_worse
from tagrel_index.evidence.collection import column as column_of
from tagrel_index.learning.recipe import Recipe
from tagrel_index.learning.training import MIN_JUDGED, Learned, NotLearnable, learn_tag
from tagrel_index.pipeline.caches.collections import Loaded, recipe_for
from tagrel_index.pipeline.caches.workbench import Workbench
from tagrel_index.scoring.grid import Grid
from tagrel_index.scoring.scorer import Scorer
from tagrel_index.store import evidence, feature_sets, jobs, models, stored_settings, vocabulary
from tagrel_index.store.database import autocommit, lock
from tagrel_index.store.feature_sets import StoredSet
from tagrel_index.store.jobs import Batch

log = logging.getLogger(__name__)


def train(bench: Workbench, batch: Batch) -> None:
    with autocommit(bench.engine) as db:
        stored, wanted = feature_sets.target(db), vocabulary.wanted_among(db, batch.subjects)
        if not (wanted and stored and stored.width):
            with batch.result() as result:
                vocabulary.record_no_images(result, wanted)
            return
        features = bench.features(stored)
        recipe = recipe_for(stored_settings.read(db), features)
        if recipe.kernel == "intersection" and not feature_sets.fitted(db, stored.id, "grid"):
            grid = Grid.fit(bench.samples.current(db, stored).vectors, features is not None and features.histograms)
            feature_sets.fix(db, stored.id, "grid", grid.to_bytes())
            stored_settings.bump(db, "collection")
        loaded = bench.collections.load(db, stored, features, evidence.examples(db, wanted, 2 * recipe.max_positives))
        _mention_wordnet(db, loaded.collection.wordnet is not None)
        columns = {tag_id: column for tag_id, column in loaded.columns().items() if tag_id in wanted}
        outcomes = {tag_id: _learn(bench, db, stored, loaded, column, recipe) for tag_id, column in columns.items()}
    with batch.result() as db:
        lock(db, "tags")
        for tag_id in outcomes.keys() & batch.still_held(db):
            outcome = outcomes[tag_id]
            if isinstance(outcome, models.Version):
                models.add(db, tag_id, stored.id, outcome)
            obstacle = outcome if isinstance(outcome, str) else None
            vocabulary.record_training(db, loaded.tags[columns[tag_id]], loaded.size, obstacle)
        jobs.enqueue(db, "release")


def _learn(
    bench: Workbench, db: Connection, stored: StoredSet, loaded: Loaded, column: int, recipe: Recipe
) -> models.Version | str:
    """A new version, or the reason why there is none."""
    try:
        learned = learn_tag(loaded.collection, column, recipe)
    except NotLearnable as reason:
        return str(reason)
    learned.model.details["features"] = stored.identity
    ids, rows = loaded.image_ids, learned.held_out_rows
    own = learned.held_out_labels | np.isin(rows, column_of(loaded.collection.presence, column)[0])
    quality, worse = _compare(bench, db, stored, loaded, learned, recipe)
    return models.Version(
        learned.model,
        ids[learned.positives].tolist(),
        ids[learned.hard_negatives].tolist(),
        ids[rows[own]],
        learned.held_out_scores[own].astype(np.float32),
        learned.held_out_probabilities[own].astype(np.float32),
        incumbent_quality=quality,
        rejected=worse,
    )


def _compare(
    bench: Workbench, db: Connection, stored: StoredSet, loaded: Loaded, learned: Learned, recipe: Recipe
) -> tuple[float | None, bool]:
    """The active model's quality on the new one's held-out images, and whether to hold the new one back.

    It never is when a person asked for the difference, by choosing another method or by judging.
    """
    active = models.active_for(db, learned.model.tag)
    if active is None or (active.feature_set_id, active.details["recipe"]) != (stored.id, asdict(recipe)):
        return None, False
    model = None if active.quality is None or active.damaged else bench.scorers.read(db, active.id)
    if model is None:
        return None, False
    vectors, ids = loaded.collection.vectors[learned.held_out_rows], loaded.image_ids[learned.held_out_rows]
    scores = Scorer([model], loaded.collection.grid).score(vectors).score[:, 0]
    incumbent = models.with_held_out(db, active.id, ids, scores)
    quality, worse = clearly_worse(learned.held_out_labels, learned.held_out_scores, incumbent)
    return quality, worse and abs(learned.model.details["judgments"] - active.details["judgments"]) < MIN_JUDGED


def _mention_wordnet(db: Connection, present: bool) -> None:
    if stored_settings.set_counter(db, "wordnet_missing", int(not present)) and not present:
        log.warning(
            "WordNet is not installed, so tags are related by co-occurrence alone. "
            "To add it: apt-get install wordnet-base wordnet-sense-index (or brew install wordnet)"
        )
