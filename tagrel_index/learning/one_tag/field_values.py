"""Learning one value of a field: its scorer from the field model, improved by Negative Bootstrap against its rivals.

Judgments reach a value through the field model alone. Correcting each value by its own would spread mistaken answers.
"""

import numpy as np
from scipy.special import logit

from tagrel_index.arrays import Floats, Ints
from tagrel_index.learning.fields.softmax import FieldModel, Softmax
from tagrel_index.learning.one_tag.source_scorers import SourceScorer, ensemble_scorers
from tagrel_index.learning.one_tag.training_set import TrainingSet
from tagrel_index.learning.one_tag.window_scorer import LEAST_SHARE, window_scorer
from tagrel_index.learning.recipe import SUSPECT_BELOW
from tagrel_index.learning.scorers.calibration import Calibration, auc, fit_sigmoid, is_visual
from tagrel_index.learning.scorers.fit import Fit
from tagrel_index.learning.scorers.fusion import merge
from tagrel_index.learning.scorers.regression import offset_regression
from tagrel_index.scoring.model import Part, logistic

SUGGEST_FROM = 1 - SUSPECT_BELOW
"""Another value is suggested as a correction when it is this probable, which is enough to make the given one suspect.
"""


def fit_value(training: TrainingSet, field_model: FieldModel) -> Fit:
    """Fit one value. Its score is its claim: the log-odds of this value against the image having no value at all.

    The field model has already counted the judgments. No correction is fitted to them here, because correcting one
    value alone would put its scores out of line with those of its rivals.
    """
    place, rows = field_model.values.index(training.tag), training.rows
    odds = field_model.pictured.odds(place)[rows]
    support = field_model.posterior.odds(place)[rows] - odds
    # The owner's word is weighed without the image's judgments, or a yes to another value would come back as a doubt.
    judged, written_support = training.places(training.judged), support.copy()
    unjudged = field_model.posterior.logits[training.judged] - np.log(field_model.reports.verdicts(training.judged))
    written_support[judged] = Softmax(unjudged).odds(place) - odds[judged]

    # Of each source's ensemble, only the part that the field model has missed is added. Its weight depends on how
    # well that part explains the held-out evidence.
    names = training.collection.names if training.recipe.use_names else None
    scorers = ensemble_scorers(training) | window_scorer(training, training.labelled, names)
    own = field_model.own(place, rows)
    news = {source: _beyond(scorer, own, training) for source, scorer in scorers.items()}
    held_out = np.array([scorer.held_out for scorer in news.values()]).reshape(-1, len(rows))
    gains = offset_regression(held_out.T, odds, support, rising=len(news)) if news else np.empty(0)
    is_slight = gains * held_out.std(axis=1) < LEAST_SHARE * own[1].std()
    gains[is_slight & np.isin(list(news), ["windows"])] = 0
    terms, added = [field_model.claim(place), *(scorer.part for scorer in news.values())], gains @ held_out
    (part,) = merge(terms, np.append(1, gains), None, training.collection.grid)

    spread = float(field_model.pictured.logits[rows, place].std())
    shares = {"field": spread * (1 - field_model.name_share), "name": spread * field_model.name_share}
    shares |= {source: float(gain * row.std()) for source, gain, row in zip(news, gains, held_out, strict=True)}
    odds, exceptions = odds + added, float(field_model.exceptions[place])
    claims = field_model.pictured.logits[rows, place] - field_model.pictured.logits[rows, -1] + added
    return Fit(
        (part,),
        _alone(training, field_model, claims, odds, logistic(odds + support)),
        {source: share / sum(shares.values()) for source, share in shares.items() if share},
        claims,
        odds,
        logistic(logit((logistic(odds.astype(float)) + exceptions).clip(max=1 - 1e-9)) + written_support),
        np.flatnonzero(training.mask(*(scorer.negatives for scorer in scorers.values()))),
        rows[:0],
        exceptions,
    )


def _beyond(scorer: SourceScorer, own: tuple[Part, Floats], training: TrainingSet) -> SourceScorer:
    """The part of a scorer that is uncorrelated with the value's logit."""
    part, logits = own
    centred = logits - logits.mean()
    overlap = float(scorer.held_out @ centred / (centred @ centred or 1))
    weights = np.array([1, -overlap])
    (rest,) = merge(
        [scorer.part, Part(part.values, part.bias - logits.mean())], weights, None, training.collection.grid
    )
    return SourceScorer(rest, scorer.held_out - overlap * centred, scorer.negatives)


def _alone(training: TrainingSet, field_model: FieldModel, claims: Floats, odds: Floats, truth: Floats) -> Calibration:
    """The calibration for when the value is scored without its rivals. A value is visual if it or its field is."""
    positive, sampled = training.labelled[training.rows], training.sampled
    probability = fit_sigmoid(claims[sampled], truth[sampled])
    chance = fit_sigmoid(claims, positive * 1.0, training.weights(positive))
    if positive.all():
        return Calibration(probability, chance, visual=False)
    visual = field_model.quality >= training.recipe.gate or (
        positive.any() and is_visual(odds, positive, training.recipe.gate)
    )
    return Calibration(probability, chance, None if training.scarce else auc(odds, positive), bool(visual))


def corrections(field_model: FieldModel, tag: int, rows: Ints) -> Ints:
    """For each row, the column of another value that it probably has, or -1."""
    posterior = field_model.posterior.probabilities(rows)[:, :-1]
    best = np.array(field_model.values)[posterior.argmax(axis=1)]
    return np.where((best != tag) & (posterior.max(axis=1) >= SUGGEST_FROM), best, -1)
