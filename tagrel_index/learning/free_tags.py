"""Learning a tag on its own: an opinion from each source, fused, calibrated, and corrected by judgments."""

from dataclasses import replace

import numpy as np

from tagrel_index.arrays import Floats, Mask
from tagrel_index.evidence.collection import Collection, Names
from tagrel_index.learning.calibration import (
    Calibration,
    auc,
    from_name,
    is_visual,
    platt,
)
from tagrel_index.learning.correction import correction, recalibrated
from tagrel_index.learning.fit import Fit
from tagrel_index.learning.fusion import coordinate_ascent, evidence_weights, likeliest_weights, merge
from tagrel_index.learning.opinions import (
    Opinion,
    cosines,
    ensemble_opinions,
    name_opinions,
    regression_opinion,
    ridge_opinion,
)
from tagrel_index.learning.study import Study
from tagrel_index.learning.writing import from_evidence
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


def fit_free_tag(study: Study, names: Names | None) -> Fit:
    """`names` is None unless the tag has a name to learn from."""
    ensembles, examples = _believed(study, ensemble_opinions(study))
    opinions = ensembles | (name_opinions(study, names) if names else {})
    if names and study.scarce and not _name_misleads(study, names, opinions["name"]):
        fit = _led_by_name(study, names, opinions)
    else:
        if study.thorough:
            opinions["regression"] = regression_opinion(study, examples[study.rows])
            opinions["ridge"] = ridge_opinion(study, examples | study.accepted)
        fit = _led_by_examples(study, opinions, examples[study.rows])
    return _with_judgments(study, fit) if len(study.judged) else fit


def _believed(study: Study, opinions: dict[str, Opinion]) -> tuple[dict[str, Opinion], Mask]:
    """The opinions of the sources that are worth believing, and the examples that those sources give.

    A source is dropped as noise if its lift, the held-out AUC on its own evidence less 0.5, is under half of the best
    source's. Accepted images are no random sample, so they join the examples only when the evidence is scarce.
    """
    lifts = {}
    for source in opinions.keys() & study.given.keys():
        own = study.mask(study.given[source])[study.rows]
        lifts[source] = 0 if own.all() else auc(opinions[source].held_out, own) - 0.5
    noise = {source for source, lift in lifts.items() if lift < max(lifts.values()) / 2 > 0}
    examples = study.mask(*(rows for source, rows in study.given.items() if source not in noise)) & study.written
    kept = {source: opinion for source, opinion in opinions.items() if source not in noise}
    return kept, examples | study.accepted if study.scarce else examples


def _name_logits(study: Study, names: Names) -> Floats:
    logits: Floats = names.logit_scale * cosines(study, names.vectors[study.tag])[0] + names.logit_bias
    return logits - names.boundary


def _name_misleads(study: Study, names: Names, name: Opinion) -> bool:
    """Whether a few examples show that the name means something else here, as the name of a pet or a product does."""
    examples = study.labelled[study.rows]
    if not 2 <= examples.sum() < len(examples):
        return False
    return bool(name.held_out[examples].mean() < _MISLEADING_BELOW and _name_logits(study, names)[examples].mean() < 0)


def _led_by_name(study: Study, names: Names, opinions: dict[str, Opinion]) -> Fit:
    """Fit a tag that has too few examples to weigh its sources or to calibrate on.

    The scene phrases get most of the weight. If the tag has none, its bare name does.
    """
    leader = "scene" if "scene" in opinions else "name"
    weights = np.array([_NAME_LEAD if source == leader else float(source != "name") for source in opinions])
    held_out = np.array([opinion.held_out for opinion in opinions.values()])
    weights = _towards_judgments(study, held_out, weights / weights.sum())
    scores = weights @ held_out
    # Only a tag that somebody wants has phrases, so such a tag is not one of the many that are tried on speculation.
    words = 1 if leader == "scene" else study.collection.derived(_bare_words)
    calibration = from_name(scores[study.sampled], _name_logits(study, names)[study.sampled], words)
    parts = merge([opinion.part for opinion in opinions.values()], weights, None, study.collection.grid)
    return _fit(study, opinions, weights, parts, scores, calibration)


def _bare_words(collection: Collection) -> int:
    """How many tags have a name and no evidence."""
    named = collection.names.vectors.any(axis=1) if collection.names else False
    return int((named & (np.diff(collection.presence.indptr) == 0)).sum())


def _led_by_examples(study: Study, opinions: dict[str, Opinion], positive: Mask) -> Fit:
    held_out = np.array([opinion.held_out for opinion in opinions.values()])
    squashes = None
    if study.recipe.fusion == "platt":
        balanced = np.where(positive, (~positive).sum() / positive.sum(), 1)
        squashes = [platt(scores, positive, balanced) for scores in held_out]
        held_out = np.array([squash(scores) for squash, scores in zip(squashes, held_out, strict=True)])
    if study.thorough and not squashes:
        weights = likeliest_weights(
            held_out, study.prior_odds(positive), study.support(positive), study.weights(positive)
        )
    else:
        weights = evidence_weights(held_out, positive, np.array([_TRUST.get(source, 1) for source in opinions]))
    weights = _towards_judgments(study, held_out, weights)
    scores = weights @ held_out

    labels = positive | study.accepted[study.rows]
    if is_visual(scores, labels, study.recipe.gate, _hidden(study, labels)):
        calibration = from_evidence(scores, positive, study.weights(positive), study.tagging)
    else:
        chance = platt(scores, labels, study.weights(labels))
        calibration = Calibration(chance, chance, auc(scores, labels), visual=False)
    parts = merge([opinion.part for opinion in opinions.values()], weights, squashes, study.collection.grid)
    return _fit(study, opinions, weights, parts, scores, calibration)


def _hidden(study: Study, labels: Mask) -> float:
    """The share of the untagged images that show the tag, assuming that it is written as often as other tags are.

    The result is at most a half, and it is 0 unless the owners are thorough.
    """
    if not study.thorough:
        return 0.0
    share = float(labels[study.sampled].mean())
    return min(share * (1 / max(study.tagging.written, 0.01) - 1) / max(1 - share, 0.01), 0.5)


def _towards_judgments(study: Study, held_out: Floats, weights: Floats) -> Floats:
    """Fusion weights, moved to those that rank the judged images best."""
    if not study.well_judged:
        return weights
    judged = held_out[:, study.places(study.judged)]
    if not study.recipe.guard:
        return coordinate_ascent(judged, study.verdicts)
    # Weights that are searched for on a few judgments overfit them, so they take over gradually as judgments add up.
    say = float(study.verdicts.sum() / (study.verdicts.sum() + _HALF_SAY))
    return say * coordinate_ascent(judged, study.verdicts, weights) + (1 - say) * weights


def _fit(
    study: Study,
    opinions: dict[str, Opinion],
    weights: Floats,
    parts: tuple[Part, ...],
    scores: Floats,
    calibration: Calibration,
) -> Fit:
    shares = dict(zip(opinions, weights.tolist(), strict=True))
    if "scene" in shares:
        shares["name"] += shares.pop("scene")
    odds = calibration.probability.odds(scores)
    understated = study.mask(*(opinion.negatives for opinion in opinions.values()))
    negatives = study.mask(*(opinion.negatives for source, opinion in opinions.items() if source != "regression"))
    written = calibration.when_written(scores, study.labelled[study.rows])
    return Fit(parts, calibration, shares, scores, odds, written, *map(np.flatnonzero, (negatives, understated)))


def _with_judgments(study: Study, fit: Fit) -> Fit:
    parts, scores, calibration = fit.parts, fit.scores, fit.calibration
    if study.recipe.correct:
        part, added = correction(study, calibration.probability.odds(scores))
        per_odds = 1 / max(calibration.probability.slope, 1)
        part, scores = Part(part.values * per_odds, part.bias * per_odds), scores + added * per_odds
        squashed = parts[0].share is not None
        parts = (*parts, part) if squashed else merge([*parts, part], np.ones(2), None, study.collection.grid)
    moved = recalibrated(calibration.probability.odds(scores[study.places(study.judged)]), study.verdicts)
    calibration = replace(calibration, probability=moved.after(calibration.probability))
    return replace(
        fit,
        parts=parts,
        calibration=calibration,
        scores=scores,
        odds=calibration.probability.odds(scores),
        when_written=calibration.when_written(scores, study.labelled[study.rows]),
    )
