"""The train step: learn a new version of each tag's model, and hold it back if it is clearly worse."""

import logging
import zlib
from dataclasses import asdict, dataclass

import numpy as np
from sqlalchemy import Connection

from tagrel_index.evaluation.comparison import clearly_worse
from tagrel_index.evidence.collection import MAX_SAMPLE
from tagrel_index.learning.noise.tagging_estimate import estimate_tagging
from tagrel_index.learning.one_tag.training_set import MIN_JUDGED
from tagrel_index.learning.rare_terms import learn_rare_term
from tagrel_index.learning.recipe import Recipe
from tagrel_index.learning.training import Learned, NotLearnable, learn_tag
from tagrel_index.limits import MAX_VECTOR_LENGTH_RATIO
from tagrel_index.pipeline.caches.collections import Loaded, recipe_for
from tagrel_index.pipeline.caches.workbench import Workbench
from tagrel_index.pipeline.steps.describe.vector_checks import too_long
from tagrel_index.pipeline.steps.train.fair_scores import fair_scores
from tagrel_index.scoring.grid import Grid
from tagrel_index.scoring.model import Part, Sigmoid, TagModel, TagProfile
from tagrel_index.scoring.scorer import Scorer
from tagrel_index.scoring.windows import of_rows
from tagrel_index.store.database import counters, stored_settings
from tagrel_index.store.database.connection import autocommit
from tagrel_index.store.inputs import feature_sets
from tagrel_index.store.inputs.feature_sets import StoredSet
from tagrel_index.store.jobs import failures, job_queue
from tagrel_index.store.jobs.job_queue import Batch
from tagrel_index.store.models import held_out_scores, model_versions, tagging, trainings
from tagrel_index.store.models.model_versions import StoredModel, Trained
from tagrel_index.store.review import judgments
from tagrel_index.store.vocabulary import evidence, relations, tag_surveys
from tagrel_index.store.vocabulary.tag_surveys import SurveyedTag

log = logging.getLogger(__name__)

FEWEST_IN_A_FAMILY = 20  # examples of each tag, however many tags the family has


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
        last_judgment = judgments.newest_id(db)  # read after the evidence, so that it covers all of that
        outcomes = {tag: _learn(wave, column) for column, tag in tags.items()}
    with batch.result(locking="tags") as db:
        held = batch.still_held(db)  # a rollback or a cancellation takes its tag's job away
        for tag, outcome in outcomes.items():
            if tag.id in held:
                if isinstance(outcome, Trained):
                    model_versions.add(db, tag.id, stored.id, outcome, last_judgment)
                trainings.record(db, stored.id, tag, wave.loaded.size, outcome if isinstance(outcome, str) else None)
        # Such a vector was stored when there were too few others to measure it by.
        for image, ratio in wave.loaded.oversized.items():
            if ratio > MAX_VECTOR_LENGTH_RATIO:
                failures.record(db, "redescribe", image, too_long(ratio))
        job_queue.enqueue(db, "release")


def _prepare(bench: Workbench, db: Connection, stored: StoredSet, tag_ids: set[int]) -> _Wave:
    settings, features = stored_settings.read(db), bench.features(stored)
    recipe = recipe_for(settings, features)
    needs_grid = recipe.kernel == "intersection" and not feature_sets.fitted(db, stored.id, "grid")
    if needs_grid and len(sample := bench.samples.current(db, stored, without_copies=True).vectors):
        grid = Grid.fit(sample, features is not None and features.histograms)
        feature_sets.fix(db, stored.id, "grid", grid.to_bytes())
        counters.bump(db, "collection")
    loaded = bench.collections.load(db, stored, features, _examples(db, tag_ids, 2 * recipe.max_positives))
    has_free_tags = len(loaded.image_ids) and any(tag.id in tag_ids and not tag.field for tag in loaded.tags)
    if recipe.adapt and has_free_tags and tagging.of_free_tags(db, stored.id) is None:
        tagging.write(db, stored.id, estimate_tagging(loaded.collection))
    _mention_wordnet(db, loaded.collection.wordnet is not None)
    return _Wave(bench, db, stored, loaded, recipe, settings.suspect_below)


def _examples(db: Connection, tag_ids: set[int], per_source: int) -> list[int]:
    """The images that these tags may learn from. The tags of a family share an allowance, which bounds their memory."""
    found = evidence.examples(db, tag_ids, per_source)
    for family in relations.families_of(db, tag_ids):
        found += evidence.examples(db, family, min(per_source, max(MAX_SAMPLE // len(family), FEWEST_IN_A_FAMILY)))
    return found


def _learn(wave: _Wave, column: int) -> Trained | str:
    """A new version, or the reason why there is none."""
    tag, ids, needed = wave.loaded.tags[column], wave.loaded.image_ids, wave.recipe.min_examples
    incumbent = model_versions.chosen(wave.db, tag.id, wave.stored.id)
    if not len(ids):
        return "no image has been described yet"
    if incumbent and not incumbent.damaged and tag.examples < needed <= incumbent.examples:
        return f"it has {tag.examples} of the {needed} examples needed"  # its name alone would give a poorer model
    # Whoever asks for a term wants it found by its name, however seldom indexers give such terms.
    if not tag.requested and (rare := learn_rare_term(wave.loaded.collection, column, wave.recipe)):
        model, examples = rare
        model.details.update(features=wave.stored.identity, relations=tag.relations, description=tag.description)
        return Trained(model, len(examples), ids[examples].tolist(), hard_negatives=[])
    try:
        learned = learn_tag(wave.loaded.collection, column, wave.recipe)
    except NotLearnable as reason:
        if incumbent or not tag.is_parent:
            return str(reason)
        return _standing_for_children(wave, tag)
    learned.model.details.update(features=wave.stored.identity, relations=tag.relations, description=tag.description)
    if drawn := wave.loaded.collection.boxes.get(column):
        learned.model.details["boxes"] = zlib.crc32(repr(sorted(map(tuple, drawn.values()))).encode())
    incumbent_quality, worse = _compare(wave, learned, incumbent)
    return Trained(
        learned.model,
        tag.examples,
        ids[learned.positives].tolist(),
        ids[learned.hard_negatives].tolist(),
        *fair_scores(wave.loaded, column, learned, wave.suspect_below),
        incumbent_quality,
        rejected=worse,
    )


def _standing_for_children(wave: _Wave, tag: SurveyedTag) -> Trained:
    """A model that finds nothing itself. A parent is at least as probable as its children, so it finds what they do."""
    never, nothing = Sigmoid(1, -30), Part(np.zeros(wave.stored.width or 1, dtype=np.float32), 0)
    model = TagModel(TagProfile(tag.name, thorough=True), (nothing,), never, never, source_weights={"children": 1})
    return Trained(model, examples=0, positives=[], hard_negatives=[])


def _compare(wave: _Wave, learned: Learned, incumbent: StoredModel | None) -> tuple[float | None, bool]:
    """The chosen model's quality on the new one's held-out images, and whether to hold the new one back.

    It never is when a person asked for the difference, by choosing another method, by relating or describing tags, or
    by giving or withdrawing judgments or boxes. Nor is a value of a field, because its rivals were learned with it.
    """
    if not incumbent or incumbent.damaged or incumbent.quality is None:
        return None, False
    if incumbent.details["recipe"] != asdict(wave.recipe) or not (
        model := wave.bench.scorers.read(wave.db, incumbent.id)
    ):
        return None, False
    collection, rows = wave.loaded.collection, learned.held_out_rows
    scorer = Scorer([model], collection.grid, reconciled=False)
    scores = scorer.score(collection.vectors[rows], windows=of_rows(collection.windows, rows)).score[:, 0]
    fair = held_out_scores.substituted(wave.db, incumbent.id, wave.loaded.image_ids[rows], scores)
    quality, worse = clearly_worse(learned.held_out_labels, learned.held_out_scores, fair)
    now, before = learned.model.details, incumbent.details
    was_asked = (
        not 0 <= now["judgments"] - before["judgments"] < MIN_JUDGED
        or now["relations"] != before.get("relations", "")
        or now.get("boxes") != before.get("boxes")
        or now["description"] != before.get("description")
    )
    return quality, worse and not was_asked and learned.model.profile.field is None


def _mention_wordnet(db: Connection, present: bool) -> None:
    if counters.write(db, "wordnet_missing", int(not present)) and not present:
        log.warning(
            "WordNet is not installed, so tags are related by co-occurrence alone. "
            "To add it: apt-get install wordnet-base wordnet-sense-index (or brew install wordnet)"
        )
