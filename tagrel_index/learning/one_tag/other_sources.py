"""How far texts, clicks and search ranks count for a tag, beside the picture and the owner's word."""

from dataclasses import replace

import numpy as np
from scipy.special import expit, logit

from tagrel_index.arrays import Mask
from tagrel_index.evidence.sources import carriers
from tagrel_index.learning.noise.source_rates import owners_lead, source_support
from tagrel_index.learning.one_tag.training_set import TrainingSet
from tagrel_index.learning.reports import verdict_support
from tagrel_index.learning.scorers.fit import Fit

_PICTURE_LIMIT = 12.0  # log-odds; no picture is taken as surer than this


def text_shifts(training: TrainingSet, fit: Fit) -> tuple[float, float]:
    """What is added to the score of an image whose text mentions the tag, and of one that mentions only others."""
    mention, silence = _support(training, fit, "caption")
    per_odds = 1 if training.field_model else 1 / fit.calibration.probability.slope  # a value's score is in log-odds
    return mention * per_odds, silence * per_odds


def seconded(training: TrainingSet, fit: Fit) -> Fit:
    """Make an owner's tag likelier where another source gives it too. A field's model has done so already."""
    others = [source for source in training.given if source != "owner"]
    if training.field_model or not (others and owners_lead(training.collection)):
        return fit
    added = sum(_support(training, fit, source)[0] * training.mask(training.given[source]) for source in others)
    return replace(fit, when_written=expit(logit(fit.when_written) + np.asarray(added)[training.rows]))


def _support(training: TrainingSet, fit: Fit, source: str) -> tuple[float, float]:
    """The support of the source's giving the tag, and of its giving only others."""
    collection = training.collection
    if not (training.recipe.adapt and len(training.given.get(source, ()))):
        return 0.0, 0.0
    speaks = training.mask(collection.evidence[source].indices)[training.rows]
    rows = training.rows[speaks]

    def given_by_others(tags: list[int]) -> Mask:
        return training.mask(*(carriers(collection, other, tags) for other in training.given if other != source))[rows]

    # The other sources do one of three things: 2 is giving the tag, 1 is giving a rival, and 0 is neither.
    written = np.where(given_by_others([training.tag]), 2, given_by_others(collection.families.rivals(training.tag)))
    odds = fit.odds.clip(-_PICTURE_LIMIT, _PICTURE_LIMIT)
    odds[training.places(training.judged)] += verdict_support(training.verdicts)
    # Beyond the uniform sample there are only examples, which would overstate how often the tag is mentioned.
    weights = training.weights(training.carrying[training.rows])[speaks]
    silence, mention = source_support(odds[speaks], training.mask(training.given[source])[rows], written, weights)
    return (float(mention), float(silence)) if mention > 0 else (0.0, 0.0)
