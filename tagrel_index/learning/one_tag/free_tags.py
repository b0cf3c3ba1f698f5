"""Learning a tag on its own: a scorer from each source, fused, calibrated, and corrected by judgments."""

from dataclasses import replace

import numpy as np

from tagrel_index.arrays import Floats, Mask
from tagrel_index.evidence.collection import Collection, Names
from tagrel_index.learning.noise.label_noise import from_evidence
from tagrel_index.learning.one_tag.correction import correction, recalibrated
from tagrel_index.learning.one_tag.source_scorers import (
    SourceScorer,
    cosines,
    ensemble_scorers,
    name_scorers,
    regression_scorer,
    ridge_scorer,
)
from tagrel_index.learning.one_tag.training_set import TrainingSet
from tagrel_index.learning.scorers.calibration import Calibration, auc, from_name, is_visual, platt
from tagrel_index.learning.scorers.fit import Fit
from tagrel_index.learning.scorers.fusion import coordinate_ascent, evidence_weights, likeliest_weights, merge
from tagrel_index.scoring.model import Part

# Owners tag what is prominent, and that is also what the bare name finds. Measured against owner tags, the name
# therefore looks better than it is and the scene phrases look worse. These factors make up for that.
_TRUST = {"name": 0.95, "scene": 1.1}
_NAME_LEAD = 3.0
"""With few examples, the name weighs this many times as much as their ensemble."""
_MISLEADING_BELOW = 1.5
"""A name may mislead if the tag's examples score less than this many standard deviations above the average image."""
_HALF_SAY = 50
"""With this many accepted images, the judgments and the evidence have an equal say in the fusion weights."""


def fit_free_tag(training: TrainingSet, names: Names | None) -> Fit:
    """`names` is None unless the tag has a name to learn from."""
    ensembles, examples = _believed(training, ensemble_scorers(training))
    scorers = ensembles | (name_scorers(training, names) if names else {})
    if names and training.scarce and not _name_misleads(training, names, scorers["name"]):
        fit = _led_by_name(training, names, scorers)
    else:
        if training.thorough:
            scorers["regression"] = regression_scorer(training, examples[training.rows])
            scorers["ridge"] = ridge_scorer(training, examples | training.accepted)
        fit = _led_by_examples(training, scorers, examples[training.rows])
    return _with_judgments(training, fit) if len(training.judged) else fit


def _believed(training: TrainingSet, scorers: dict[str, SourceScorer]) -> tuple[dict[str, SourceScorer], Mask]:
    """The scorers of the sources that are worth believing, and the examples that those sources give.

    A source is dropped as noise if its lift, the held-out AUC on its own evidence less 0.5, is under half of the best
    source's. Accepted images are no random sample, so they join the examples only when the evidence is scarce.
    """
    lifts = {}
    for source in scorers.keys() & training.given.keys():
        own = training.mask(training.given[source])[training.rows]
        lifts[source] = 0 if own.all() else auc(scorers[source].held_out, own) - 0.5
    noise = {source for source, lift in lifts.items() if lift < max(lifts.values()) / 2 > 0}
    examples = (
        training.mask(*(rows for source, rows in training.given.items() if source not in noise)) & training.written
    )
    kept = {source: scorer for source, scorer in scorers.items() if source not in noise}
    return kept, examples | training.accepted if training.scarce else examples


def _name_logits(training: TrainingSet, names: Names) -> Floats:
    logits: Floats = names.logit_scale * cosines(training, names.vectors[training.tag])[0] + names.logit_bias
    return logits - names.boundary


def _name_misleads(training: TrainingSet, names: Names, name: SourceScorer) -> bool:
    """Whether a few examples show that the name means something else here, as the name of a pet or a product does."""
    examples = training.labelled[training.rows]
    if not 2 <= examples.sum() < len(examples):
        return False
    return bool(
        name.held_out[examples].mean() < _MISLEADING_BELOW and _name_logits(training, names)[examples].mean() < 0
    )


def _led_by_name(training: TrainingSet, names: Names, scorers: dict[str, SourceScorer]) -> Fit:
    """Fit a tag that has too few examples to weigh its sources or to calibrate on.

    The scene phrases get most of the weight. If the tag has none, its bare name does.
    """
    leader = "scene" if "scene" in scorers else "name"
    weights = np.array([_NAME_LEAD if source == leader else float(source != "name") for source in scorers])
    held_out = np.array([scorer.held_out for scorer in scorers.values()])
    weights = _towards_judgments(training, held_out, weights / weights.sum())
    scores = weights @ held_out
    # Only a tag that somebody wants has phrases, so such a tag is not one of the many that are tried on speculation.
    words = 1 if leader == "scene" else training.collection.derived(_bare_words)
    calibration = from_name(scores[training.sampled], _name_logits(training, names)[training.sampled], words)
    parts = merge([scorer.part for scorer in scorers.values()], weights, None, training.collection.grid)
    return _fit(training, scorers, weights, parts, scores, calibration)


def _bare_words(collection: Collection) -> int:
    """How many tags have a name and no evidence."""
    named = collection.names.vectors.any(axis=1) if collection.names else False
    return int((named & (np.diff(collection.presence.indptr) == 0)).sum())


def _led_by_examples(training: TrainingSet, scorers: dict[str, SourceScorer], positive: Mask) -> Fit:
    held_out = np.array([scorer.held_out for scorer in scorers.values()])
    squashes = None
    if training.recipe.fusion == "platt":
        balanced = np.where(positive, (~positive).sum() / positive.sum(), 1)
        squashes = [platt(scores, positive, balanced) for scores in held_out]
        held_out = np.array([squash(scores) for squash, scores in zip(squashes, held_out, strict=True)])
    if training.thorough and not squashes:
        weights = likeliest_weights(
            held_out, training.prior_odds(positive), training.support(positive), training.weights(positive)
        )
    else:
        weights = evidence_weights(held_out, positive, np.array([_TRUST.get(source, 1) for source in scorers]))
    weights = _towards_judgments(training, held_out, weights)
    scores = weights @ held_out

    labels = positive | training.accepted[training.rows]
    if is_visual(scores, labels, training.recipe.gate, _hidden(training, labels)):
        calibration = from_evidence(scores, positive, training.weights(positive), training.tagging)
    else:
        chance = platt(scores, labels, training.weights(labels))
        calibration = Calibration(chance, chance, auc(scores, labels), visual=False)
    parts = merge([scorer.part for scorer in scorers.values()], weights, squashes, training.collection.grid)
    return _fit(training, scorers, weights, parts, scores, calibration)


def _hidden(training: TrainingSet, labels: Mask) -> float:
    """The share of the untagged images that show the tag, assuming that it is written as often as other tags are.

    The result is at most a half, and it is 0 unless the owners are thorough.
    """
    if not training.thorough:
        return 0.0
    share = float(labels[training.sampled].mean())
    return min(share * (1 / max(training.tagging.written, 0.01) - 1) / max(1 - share, 0.01), 0.5)


def _towards_judgments(training: TrainingSet, held_out: Floats, weights: Floats) -> Floats:
    """Fusion weights, moved to those that rank the judged images best."""
    if not training.well_judged:
        return weights
    judged = held_out[:, training.places(training.judged)]
    if not training.recipe.guard:
        return coordinate_ascent(judged, training.verdicts)
    # Weights that are searched for on a few judgments overfit them, so they take over gradually as judgments add up.
    say = float(training.verdicts.sum() / (training.verdicts.sum() + _HALF_SAY))
    return say * coordinate_ascent(judged, training.verdicts, weights) + (1 - say) * weights


def _fit(
    training: TrainingSet,
    scorers: dict[str, SourceScorer],
    weights: Floats,
    parts: tuple[Part, ...],
    scores: Floats,
    calibration: Calibration,
) -> Fit:
    shares = dict(zip(scorers, weights.tolist(), strict=True))
    if "scene" in shares:
        shares["name"] += shares.pop("scene")
    odds = calibration.probability.odds(scores)
    understated = training.mask(*(scorer.negatives for scorer in scorers.values()))
    negatives = training.mask(*(scorer.negatives for source, scorer in scorers.items() if source != "regression"))
    written = calibration.when_written(scores, training.labelled[training.rows])
    return Fit(
        parts, calibration, shares, scores, odds, written, np.flatnonzero(negatives), np.flatnonzero(understated)
    )


def _with_judgments(training: TrainingSet, fit: Fit) -> Fit:
    parts, scores, calibration = fit.parts, fit.scores, fit.calibration
    if training.recipe.correct:
        part, added = correction(training, calibration.probability.odds(scores))
        per_odds = 1 / max(calibration.probability.slope, 1)
        part, scores = Part(part.values * per_odds, part.bias * per_odds), scores + added * per_odds
        squashed = parts[0].share is not None
        parts = (*parts, part) if squashed else merge([*parts, part], np.ones(2), None, training.collection.grid)
    moved = recalibrated(calibration.probability.odds(scores[training.places(training.judged)]), training.verdicts)
    calibration = replace(calibration, probability=moved.after(calibration.probability))
    return replace(
        fit,
        parts=parts,
        calibration=calibration,
        scores=scores,
        odds=calibration.probability.odds(scores),
        when_written=calibration.when_written(scores, training.labelled[training.rows]),
    )
