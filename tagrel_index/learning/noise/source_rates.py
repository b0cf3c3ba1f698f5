"""Which source of evidence leads, and what the word of each further one is worth. reports.py has the model.

A further source's rates are found by expectation-maximisation (Dawid and Skene, 1979, with the picture as each image's
prior). A source that has nothing to do with the pictures gets equal rates, and so counts for nothing.
"""

from typing import Any

import numpy as np

from tagrel_index.arrays import Floats, Ints, Mask
from tagrel_index.evidence.collection import Collection
from tagrel_index.scoring.model import logistic

LEAD_SHARE = 0.1
"""Owner tags lead if they are at least this share of the evidence."""

_ROUNDS = 20


def owners_lead(collection: Collection) -> bool:
    """Whether the owner tags are a large enough share of the evidence to set the probabilities' scale by themselves.

    Otherwise all the sources count as one. That is the poorer choice, because a mixture has no single rate.
    """
    owner = collection.evidence.get("owner")
    return owner is not None and bool(owner.nnz >= LEAD_SHARE * collection.presence.nnz)


def lead_evidence(collection: Collection) -> Any:
    """Sparse (n, tags): the reports of the lead source."""
    return collection.evidence["owner"] if owners_lead(collection) else collection.presence


def source_support(odds: Floats, mentioned: Mask, written: Ints, weights: Floats) -> Floats:
    """The log of how much likelier silence, and a mention, is for an image that shows the tag than for another.

    The arguments have a row for each image that the source speaks of. `written` numbers what the other sources did.
    """
    mentions = mentioned.astype(np.int64)
    truth = logistic(odds)
    for _ in range(_ROUNDS):
        of_source, of_writing = (_log_ratios(acts, truth, weights) for acts in (mentions, written))
        truth = logistic(odds + of_source[mentions] + of_writing[written])
    return of_source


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
