"""How far an image's own text counts for a tag, beside its picture.

Whether an image shows the tag is unknown, but three things bear on it: the picture's held-out odds, whether its text
mentions the tag, and what the other sources wrote. Expectation-maximisation finds how often a text mentions the tag
where it is true and where it is false (Dawid and Skene, 1979, with the picture as each image's prior). Texts that have
nothing to do with their pictures get equal rates, and so count for nothing.
"""

import numpy as np

from tagrel_index.arrays import Floats, Ints, Mask
from tagrel_index.evidence.sources import carriers
from tagrel_index.learning.one_tag.training_set import TrainingSet
from tagrel_index.learning.scorers.calibration import VERDICT_ODDS
from tagrel_index.learning.scorers.fit import Fit
from tagrel_index.scoring.model import logistic

CAPTION = "caption"
_ROUNDS = 20
_PICTURE_LIMIT = 12.0  # log-odds; no picture is taken as surer than this


def text_shifts(training: TrainingSet, fit: Fit) -> tuple[float, float]:
    """What is added to the score of an image whose text mentions the tag, and of one that mentions only others."""
    collection = training.collection
    if not (training.recipe.adapt and len(training.given.get(CAPTION, ()))):
        return 0.0, 0.0
    has_text = training.mask(collection.evidence[CAPTION].indices)[training.rows]
    rows = training.rows[has_text]

    def given(tags: list[int]) -> Mask:
        return training.mask(*(carriers(collection, source, tags) for source in training.given if source != CAPTION))[
            rows
        ]

    written = np.where(given([training.tag]), 2, given(collection.families.rivals(training.tag)))
    odds = fit.odds[has_text].clip(-_PICTURE_LIMIT, _PICTURE_LIMIT)
    odds += np.log(VERDICT_ODDS) * (training.accepted[rows] * 1.0 - training.rejected[rows])
    mentioned = training.mask(training.given[CAPTION])[rows]
    # Beyond the uniform sample there are only examples, which would overstate how often the tag is mentioned.
    weights = training.weights(training.carrying[training.rows])[has_text]
    silence, mention = support(odds, mentioned, written, weights)
    if mention <= 0:
        return 0.0, 0.0
    per_odds = (
        1 if training.field_model else 1 / fit.calibration.probability.slope
    )  # a value's score is log-odds already
    return float(mention * per_odds), float(silence * per_odds)


def support(odds: Floats, mentioned: Mask, written: Ints, weights: Floats) -> Floats:
    """The log of how much likelier silence, and a mention, is for an image that shows the tag than for another.

    All four arguments have a row for each image that has a text. `written` numbers what the other sources did.
    """
    mentions = mentioned.astype(np.int64)
    truth = logistic(odds)
    for _ in range(_ROUNDS):
        of_text, of_writing = (_log_ratios(acts, truth, weights) for acts in (mentions, written))
        truth = logistic(odds + of_text[mentions] + of_writing[written])
    return of_text


def _log_ratios(acts: Ints, truth: Floats, weights: Floats) -> Floats:
    """For each act, the log of its rate where the tag is true over its rate where the tag is false.

    Each side is given two more images that act like the whole collection, so that a few images prove little.
    """
    if_true, if_false = (np.bincount(acts, weights * side, minlength=2) for side in (truth, 1 - truth))
    usual = (if_true + if_false + 0.5) / (if_true + if_false + 0.5).sum()
    # However seldom an act was seen where the tag is false, the next image may be the first.
    rates = [counts + extra for counts, extra in ((if_true, 2 * usual), (if_false, np.maximum(2 * usual, 0.5)))]
    ratios: Floats = np.log(rates[0] / rates[0].sum()) - np.log(rates[1] / rates[1].sum())
    return ratios
