"""Learning one tag, and reporting what explains its model."""

from dataclasses import asdict, dataclass

import numpy as np
from scipy.special import logit

from tagrel_index.arrays import Floats, Ints, Mask
from tagrel_index.errors import TagrelError
from tagrel_index.evidence.collection import Collection, Names
from tagrel_index.evidence.semantic import Context
from tagrel_index.learning.one_tag.field_values import corrections, fit_value
from tagrel_index.learning.one_tag.free_tags import fit_free_tag
from tagrel_index.learning.one_tag.other_sources import seconded, text_shifts
from tagrel_index.learning.one_tag.training_set import TrainingSet
from tagrel_index.learning.recipe import Recipe
from tagrel_index.learning.scorers.calibration import f_threshold
from tagrel_index.learning.scorers.fit import Fit
from tagrel_index.scoring.model import TagModel, TagProfile, logistic

_RELATED_TAGS = 50
_HELD_OUT_SAMPLE = 500  # images whose held-out scores are kept, besides those that carry the tag or are judged
_HARD_NEGATIVES_KEPT = 36
_SURE = 1e-4  # a probability nearer than this to 0 or 1 says little of its odds


class NotLearnable(TagrelError):
    """The tag cannot have a model yet. The message says why."""


@dataclass
class Learned:
    """A model, with the rows that explain it.

    The held-out arrays cover every image that carries the tag or is judged, and a sample of the others. Each image's
    score comes from models that were trained without it.
    """

    model: TagModel
    positives: Ints
    hard_negatives: Ints
    held_out_rows: Ints
    held_out_labels: Mask
    held_out_scores: Floats
    held_out_probabilities: Floats
    """For an image that carries the tag, that fact is counted as evidence. Below `SUSPECT_BELOW`, the tag is suspect.
    """
    negatives: Ints
    """The rows whose scores by the model are too low, because it was trained against them."""
    negative_probabilities: Floats
    """Their held-out probabilities."""
    held_out_corrections: Ints
    """Where an image carries a field's value, the column of another value that it probably has. Otherwise -1."""
    held_out_odds: Floats
    """The log-odds from the picture alone. For a field's value, they are its odds against its rivals and no value."""
    written_lift: float = 0.0
    """How far the log-odds of a typical example rose for being written."""


def learn_tag(collection: Collection, tag: int, recipe: Recipe) -> Learned:
    """Learn the tag in column `tag`. The same collection, recipe and name give the same model."""
    training = TrainingSet(collection, tag, recipe)
    names = _usable_names(training)
    fit = fit_value(training, training.field_model) if training.field_model else fit_free_tag(training, names)
    details = {
        "recipe": asdict(recipe),
        "examples": training.count,
        "positives": {source: len(rows) for source, rows in training.positives.items()},
        "judgments": len(training.judged),
        "exceptions": fit.exceptions,
        "tagging": {key: getattr(training.tagging, key) for key in ("written", "wrong", "selective")},
    }
    calibration = fit.calibration
    model = TagModel(
        _profile(training, fit),
        fit.parts,
        calibration.probability,
        calibration.owner_chance,
        calibration.quality,
        fit.source_weights,
        details,
    )
    return _explain(training, seconded(training, fit), model, _written_lift(training, fit))


def _usable_names(training: TrainingSet) -> Names | None:
    """The names, if this tag has one to learn from. Raises NotLearnable when it has too little of everything."""
    names = training.collection.names
    if not (names and training.recipe.use_names and names.vectors[training.tag].any()):
        names = None
    if training.count < training.needed and not names:
        raise NotLearnable(f"it has {training.count} example{'s' * (training.count != 1)}, and needs {training.needed}")
    if training.count >= training.needed and training.labelled[training.pool].all():
        raise NotLearnable("every image has it, so there is nothing to tell them from")
    return names


def _profile(training: TrainingSet, fit: Fit) -> TagProfile:
    collection, tags = training.collection, training.collection.tags
    has_threshold = training.well_judged and not training.field_model
    judged = logistic(fit.odds[training.places(training.judged)])
    return TagProfile(
        tags[training.tag],
        visual=fit.calibration.visual,
        name_only=not training.count,
        threshold=f_threshold(judged, training.verdicts) if has_threshold else None,
        related={
            tags[tag]: round(fcs, 3)
            for tag, fcs in collection.derived(Context).nearest(training.tag, _RELATED_TAGS).items()
        },
        thorough=training.thorough,
        field=training.field,
        rivals=len(training.field_model.values) - 1 if training.field_model else 0,
        ancestors=tuple(tags[tag] for tag in collection.families.above(training.tag) if tag != training.tag),
        text_shifts=text_shifts(training, fit),
    )


def _written_lift(training: TrainingSet, fit: Fit) -> float:
    telling = training.labelled[training.rows] & (fit.when_written > _SURE) & (fit.when_written < 1 - _SURE)
    if not telling.any():
        return 0.0
    return max(float(np.median(logit(fit.when_written[telling]) - fit.odds[telling])), 0.0)


def _explain(training: TrainingSet, fit: Fit, model: TagModel, written_lift: float) -> Learned:
    best_first = training.rows[np.argsort(-fit.odds)]
    positives = training.mask(*training.positives.values()) | training.accepted
    others = training.mask(training.rng.permutation(training.collection.sample)[:_HELD_OUT_SAMPLE])
    kept = (training.carrying | training.is_judged | others)[training.rows]
    rows = training.rows[kept]
    labels = training.labelled[rows]
    suggested = np.full(len(rows), -1)
    if training.field_model:
        suggested[training.carrying[rows]] = corrections(
            training.field_model, training.tag, rows[training.carrying[rows]]
        )
    return Learned(
        model,
        positives=best_first[positives[best_first]],
        hard_negatives=best_first[training.mask(fit.negatives)[best_first]][:_HARD_NEGATIVES_KEPT],
        held_out_rows=rows,
        held_out_labels=labels,
        held_out_scores=fit.scores[kept].astype(np.float32),
        held_out_probabilities=np.where(labels, fit.when_written[kept], logistic(fit.odds[kept])).astype(np.float32),
        negatives=fit.understated,
        negative_probabilities=logistic(fit.odds[training.places(fit.understated)]).astype(np.float32),
        held_out_corrections=suggested,
        held_out_odds=fit.odds[kept].astype(np.float32),
        written_lift=written_lift,
    )
