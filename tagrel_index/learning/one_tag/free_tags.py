"""Learning a tag on its own: a scorer from each source, fused, calibrated, and corrected by judgments."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from tagrel_index.arrays import Floats, Mask
from tagrel_index.evidence.collection import Collection, Names, column
from tagrel_index.learning.noise.label_noise import from_evidence
from tagrel_index.learning.noise.source_rates import LEAD_SHARE, lead_evidence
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
from tagrel_index.learning.one_tag.window_scorer import window_scorer, without_idle_windows
from tagrel_index.learning.scorers.calibration import Calibration, auc, auc_margin, from_name, is_visual, platt
from tagrel_index.learning.scorers.fit import Fit
from tagrel_index.learning.scorers.fusion import coordinate_ascent, evidence_weights, likeliest_weights, merge
from tagrel_index.scoring.model import Part

# Owners tag what is prominent, and that is also what the bare name finds. Measured against owner tags, the name
# therefore looks better than it is and the scene phrases look worse. These factors make up for that.
_TRUST = {"name": 0.95, "scene": 1.1}
_NAME_LEAD = 3.0
"""Before the examples have their say, the name weighs this many times as much as all that is learned from them."""
_NAME_WORTH = 10
"""A name that the examples fully bear out has as much say in the fusion weights as this many of them."""
_HALF_SAY = 50
"""With this many accepted images, the judgments and the evidence have an equal say in the fusion weights."""


def fit_free_tag(training: TrainingSet, names: Names | None) -> Fit:
    """`names` is None unless the tag has a name to learn from."""
    ensembles, examples = _believed(training, ensemble_scorers(training))
    scorers = ensembles | (name_scorers(training, names) if names else {}) | window_scorer(training, examples, names)
    positive, by_name = examples[training.rows], names if training.scarce else None
    if training.thorough and not by_name:
        scorers["regression"] = regression_scorer(training, positive)
        scorers["ridge"] = ridge_scorer(training, examples | training.accepted)

    held_out, squashes = np.array([scorer.held_out for scorer in scorers.values()]), None
    if training.recipe.fusion == "platt" and not by_name:
        balanced = np.where(positive, (~positive).sum() / positive.sum(), 1)
        squashes = [platt(scores, positive, balanced) for scores in held_out]
        held_out = np.array([squash(scores) for squash, scores in zip(squashes, held_out, strict=True)])
    sources = np.array(list(scorers))
    weights = _towards_judgments(training, held_out, _weights(training, sources, held_out, positive))
    weights = without_idle_windows(sources, weights)
    scores = weights @ held_out
    parts = merge([scorer.part for scorer in scorers.values()], weights, squashes, training.collection.grid)

    is_outweighed = weights[np.isin(sources, list(_TRUST))].sum() < weights[sources != "windows"].sum() / 2
    if by_name and not (is_outweighed and _name_denies(training, by_name, positive)):
        calibration = _by_name(training, by_name, scores, has_phrases="scene" in scorers)
    else:
        calibration = _by_examples(training, scores, positive)
    fit = _fit(training, scorers, weights, parts, scores, calibration)
    return _with_judgments(training, fit) if len(training.judged) else fit


def _believed(training: TrainingSet, scorers: dict[str, SourceScorer]) -> tuple[dict[str, SourceScorer], Mask]:
    """The scorers of the sources that are worth believing, and the examples that those sources give.

    A source is dropped as noise if its lift, the held-out AUC on its own evidence less 0.5, is under half of what
    another has proved. Accepted images are no random sample, so they join the examples only when evidence is scarce.
    """
    lifts, proved = {}, 0.0
    for source in scorers.keys() & training.given.keys():
        own = training.mask(training.given[source])[training.rows]
        lifts[source] = 0 if own.all() else auc(scorers[source].held_out, own) - 0.5
        proved = max(proved, lifts[source] - auc_margin(own))
    noise = {source for source, lift in lifts.items() if lift < proved / 2 > 0}
    examples = (
        training.mask(*(rows for source, rows in training.given.items() if source not in noise)) & training.written
    )
    kept = {source: scorer for source, scorer in scorers.items() if source not in noise}
    return kept, examples | training.accepted if training.scarce else examples


def _weights(training: TrainingSet, sources: NDArray[np.str_], held_out: Floats, positive: Mask) -> Floats:
    """The fusion weights that the examples give, moved towards those in which the name leads.

    A few examples weigh the sources badly, so the name has a say of its own. That say shrinks with the weight that the
    examples give the name, so it is gone when they contradict it, as those of a cat called Mochi do.
    """
    is_text, examples = np.isin(sources, list(_TRUST)), int(positive.sum())
    lead = ~is_text / max((~is_text).sum(), 1) + _NAME_LEAD * (sources == ("scene" if "scene" in sources else "name"))
    lead += _NAME_LEAD * (sources == "windows")  # they read the name too
    name_led: Floats = lead / lead.sum()
    if is_text.any() and not 2 <= examples < len(positive):
        return name_led
    if "regression" in sources and training.recipe.fusion == "raw":
        prior_odds, support = training.prior_odds(positive), training.support(positive)
        weights = likeliest_weights(held_out, prior_odds, support, training.weights(positive))
    else:
        weights = evidence_weights(held_out, positive, np.array([_TRUST.get(source, 1) for source in sources]))
    worth = _NAME_WORTH * float(weights[is_text].sum()) ** 2
    mixed: Floats = (worth * name_led + examples * weights) / (worth + examples)
    return mixed


def _name_logits(training: TrainingSet, names: Names) -> Floats:
    logits: Floats = names.logit_scale * cosines(training, names.vectors[training.tag])[0] + names.logit_bias
    return logits - names.boundary


def _name_denies(training: TrainingSet, names: Names, positive: Mask) -> bool:
    """Whether the image-text model thinks that the name is false of the tag's own examples."""
    return bool(2 <= positive.sum() < len(positive) and _name_logits(training, names)[positive].mean() < 0)


def _by_name(training: TrainingSet, names: Names, scores: Floats, has_phrases: bool) -> Calibration:
    # Only a tag that somebody wants has phrases, so such a tag is not one of the many that are tried on speculation.
    words = 1 if has_phrases else training.collection.derived(_bare_words)
    return from_name(scores[training.sampled], _name_logits(training, names)[training.sampled], words)


def _bare_words(collection: Collection) -> int:
    """How many tags have a name and no evidence."""
    named = collection.names.vectors.any(axis=1) if collection.names else False
    return int((named & (np.diff(collection.presence.indptr) == 0)).sum())


def _by_examples(training: TrainingSet, scores: Floats, positive: Mask) -> Calibration:
    labels = positive | training.accepted[training.rows]
    if is_visual(scores, labels, training.recipe.gate, _hidden(training, labels)):
        # The collection's rates are those of its lead source, so they are applied to that source's examples.
        lead = positive & training.mask(column(lead_evidence(training.collection), training.tag)[0])[training.rows]
        written = lead if lead.sum() >= max(training.needed, LEAD_SHARE * positive.sum()) else positive
        return from_evidence(scores, written, training.weights(written), training.tagging)
    chance = platt(scores, labels, training.weights(labels))
    return Calibration(chance, chance, auc(scores, labels), visual=False)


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
    if "windows" in shares and not training.count:
        shares["name"] += shares.pop("windows")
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
