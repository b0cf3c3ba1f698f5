"""Learning one value of a field: its scorer from the contest, improved by Negative Bootstrap against its rivals."""

import numpy as np

from tagrel_index.arrays import Floats, Ints
from tagrel_index.learning.calibration import Calibration, auc, fit_sigmoid, is_visual
from tagrel_index.learning.contest import Contest
from tagrel_index.learning.fit import Fit
from tagrel_index.learning.fusion import merge
from tagrel_index.learning.opinions import Opinion, ensemble_opinions
from tagrel_index.learning.recipe import SUSPECT_BELOW
from tagrel_index.learning.regression import offset_regression
from tagrel_index.learning.study import Study
from tagrel_index.scoring.model import Part, logistic

SUGGEST_FROM = 1 - SUSPECT_BELOW
"""Another value is suggested as a correction when it is this probable, which is enough to make the given one suspect.
"""


def fit_value(study: Study, contest: Contest) -> Fit:
    """Fit one value. Its score is its claim: the log-odds of this value against the image having no value at all.

    The contest has already counted the judgments. No correction is fitted to them here, because correcting one value
    alone would put its scores out of line with those of its rivals.
    """
    place, rows = contest.values.index(study.tag), study.rows
    odds = contest.pictured.odds(place)[rows]
    support = contest.testified.odds(place)[rows] - odds

    # Of each source's ensemble, only the part that the contest has missed is added. Its weight depends on how well that
    # part explains the held-out evidence.
    opinions = ensemble_opinions(study)
    own = contest.own(place, rows)
    news = {source: _beyond(opinion, own, study) for source, opinion in opinions.items()}
    held_out = np.array([opinion.held_out for opinion in news.values()]).reshape(-1, len(rows))
    gains = offset_regression(held_out.T, odds, support, rising=len(news)) if news else np.empty(0)
    terms, added = [contest.claim(place), *(opinion.part for opinion in news.values())], gains @ held_out
    (part,) = merge(terms, np.append(1, gains), None, study.collection.grid)

    spread = float(contest.pictured.logits[rows, place].std())
    shares = {"field": spread * (1 - contest.name_share), "name": spread * contest.name_share}
    shares |= {source: float(gain * row.std()) for source, gain, row in zip(news, gains, held_out, strict=True)}
    odds = odds + added
    claims = contest.pictured.logits[rows, place] - contest.pictured.logits[rows, -1] + added
    return Fit(
        (part,),
        _alone(study, contest, claims, odds, logistic(odds + support)),
        {source: share / sum(shares.values()) for source, share in shares.items() if share},
        claims,
        odds,
        logistic(odds + support),
        np.flatnonzero(study.mask(*(opinion.negatives for opinion in opinions.values()))),
        rows[:0],
    )


def _beyond(opinion: Opinion, own: tuple[Part, Floats], study: Study) -> Opinion:
    """The part of an opinion that is uncorrelated with the value's logit."""
    part, logits = own
    centred = logits - logits.mean()
    overlap = float(opinion.held_out @ centred / (centred @ centred or 1))
    weights = np.array([1, -overlap])
    (rest,) = merge([opinion.part, Part(part.values, part.bias - logits.mean())], weights, None, study.collection.grid)
    return Opinion(rest, opinion.held_out - overlap * centred, opinion.negatives)


def _alone(study: Study, contest: Contest, claims: Floats, odds: Floats, truth: Floats) -> Calibration:
    """The calibration for when the value is scored without its rivals. A value is visual if it or its field is."""
    positive, sampled = study.labelled[study.rows], study.sampled
    probability = fit_sigmoid(claims[sampled], truth[sampled])
    chance = fit_sigmoid(claims, positive * 1.0, study.weights(positive))
    if positive.all():
        return Calibration(probability, chance, visual=False)
    visual = contest.quality >= study.recipe.gate or (positive.any() and is_visual(odds, positive, study.recipe.gate))
    return Calibration(probability, chance, None if study.scarce else auc(odds, positive), bool(visual))


def corrections(contest: Contest, tag: int, rows: Ints) -> Ints:
    """For each row, the column of another value that it probably has, or -1."""
    posterior = contest.testified.probabilities(rows)[:, :-1]
    best = np.array(contest.values)[posterior.argmax(axis=1)]
    return np.where((best != tag) & (posterior.max(axis=1) >= SUGGEST_FROM), best, -1)
