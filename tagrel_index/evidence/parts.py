"""Which pages or scenes of a file show its keyword. All that the keyword says is that some of them do.

This is multiple-instance learning. It alternates between a direction for the tag, from the parts that probably show it,
and each part's chance of showing it, from that direction. No file has a say in the direction that it is judged by.
"""

import numpy as np
from scipy import sparse
from scipy.linalg import eigh
from scipy.special import expit, log_expit, logit
from scipy.stats import rankdata

from tagrel_index.arrays import Floats, Ints, Mask

_AXES = 256  # of the vectors' largest variances; the rest cost time and add little
_AXES_FROM = 4000  # rows
_ROUNDS = 4
_NAME_WORTH = 30  # examples; once their parts are told apart, more than these outweigh the tag's name
_FEWEST_TESTED = 5  # examples; a tag with fewer is learned by its name, and so cannot be misled by the choice of parts
_WRONG = 0.1  # the share of keywords that no part shows
_SIGNIFICANT = 2.0  # standard errors


class Wholes:
    """A collection as wholes: each file with its parts, and each other image as a file of one part.

    `rows` and `wholes` run side by side, with an entry for each part: its row in `vectors`, and the number of its
    whole, from 0. `is_complete` says of each whole whether all of its parts are there.
    """

    def __init__(self, vectors: Floats, rows: Ints, wholes: Ints, is_complete: Mask) -> None:
        self._vectors, self._rows, self._wholes, self._is_complete = vectors, rows, wholes, is_complete
        self._sizes = np.bincount(wholes)
        # A long file counts as much as a short one.
        centre = (
            np.bincount(rows, 1 / self._sizes[wholes], len(vectors)).astype(np.float32) @ vectors / len(self._sizes)
        )
        axes = _whitening(vectors[:: -(-len(vectors) // _AXES_FROM)] - centre)
        self._white = (vectors @ axes - centre @ axes)[rows]

    def showing(self, tagged: Mask, accepted: Mask, rejected: Mask, name: Floats | None) -> Mask:
        """The parts to give a tag to: at least one of each complete whole that is `tagged`.

        `accepted` and `rejected` are the parts of which that is known. `name` is the tag's text vector, if it has one.
        """
        is_open = tagged[self._wholes] & ~rejected
        own, wholes = np.flatnonzero(is_open), self._wholes[is_open]
        if not len(own):
            return is_open
        background = ~is_open if (~is_open).sum() > 1 else np.ones_like(is_open)
        by_name = 0 if name is None else _standardised((self._vectors @ name)[self._rows], background)

        def scored(chances: Floats, name_weight: float) -> Floats:
            by_examples = _standardised(self._by_examples(own, chances), background)
            return _standardised(by_examples + name_weight * by_name, background)

        scores = scored(np.ones(len(own)), 1)
        if not self._stands_out(scores, tagged):
            return is_open  # parts that were chosen for looking alike would make any keyword seem visible, even a year
        # Once a part is known to show the tag, the keyword says nothing more of the others.
        needs_one = self._is_complete & (np.bincount(self._wholes, accepted) == 0)
        in_files = self._sizes[wholes] > 1
        lift, share = float(scores[own][_best(scores[own], wholes)].mean()), 0.5
        for turn in range(_ROUNDS):
            chances, is_wrong = _chances(scores[own], wholes, max(lift, 1), share, needs_one)
            chances[accepted[own]] = 1
            if turn < _ROUNDS - 1:
                scores = scored(chances, min(_NAME_WORTH / tagged.sum(), 1))
                lift = float(np.average(scores[own], weights=self._shares(own, chances)))
                share = float(np.clip(np.average(chances, weights=in_files + 1e-9), 0.001, 0.99))
        # A wrong keyword goes to any part. On the one that fits best, it would hide how often keywords are wrong.
        lots = np.random.default_rng(0).random(len(own))
        firsts = _best(np.where(is_wrong[wholes], lots, scores[own]), wholes)
        shown = np.zeros_like(is_open)
        shown[own] = (chances > 0.5) & ~is_wrong[wholes]
        shown[own[firsts]] |= needs_one[wholes[firsts]]
        return shown

    def _shares(self, own: Ints, chances: Floats) -> Floats:
        """Weights that add up to 1 in each whole."""
        shares: Floats = chances / np.bincount(self._wholes[own], chances)[self._wholes[own]]
        return shares

    def _by_examples(self, own: Ints, chances: Floats) -> Floats:
        """Each part's product with the mean of the other tagged wholes."""
        places = np.unique(self._wholes[own], return_inverse=True)[1]
        weights = sparse.csr_array(
            (self._shares(own, chances).astype(np.float32), (places, own)), (places.max() + 1, len(self._rows))
        )
        means = weights @ self._white
        scores: Floats = self._white @ means.mean(axis=0)
        others = (means.sum(axis=0) - means) / max(len(means) - 1, 1)
        scores[own] = np.einsum("ij,ij->i", self._white[own], others[places])
        return scores

    def _stands_out(self, scores: Floats, tagged: Mask) -> bool:
        """Whether the best parts of the tagged wholes beat those of the others, by Mann and Whitney's test."""
        some, others = int(tagged.sum()), int((~tagged).sum())
        if min(some, others) < _FEWEST_TESTED:
            return True
        ranks = rankdata(scores[_best(scores, self._wholes)])
        excess = ranks[tagged].sum() - some * (some + others + 1) / 2
        return bool(excess > _SIGNIFICANT * np.sqrt(some * others * (some + others + 1) / 12))


def _chances(scores: Floats, wholes: Ints, lift: float, share: float, needs_one: Mask) -> tuple[Floats, Mask]:
    """Each part's chance of showing the tag if its keyword is right, and for each whole whether that is probably wrong.

    Scores have a variance of 1, around 0 without the tag and around `lift` with it. `share` of the parts have it.
    """
    odds = (logit(share) + lift * scores - lift**2 / 2).clip(-30, 30)
    log_none = np.bincount(wholes, log_expit(-odds), len(needs_one))
    log_none_before = np.bincount(wholes, minlength=len(needs_one)) * np.log1p(-share)
    some, some_before = -np.expm1(log_none), -np.expm1(log_none_before)
    # The odds on "some part" have fallen from what they were before the scores, by more than a keyword makes up for.
    is_wrong = (1 - _WRONG) * some * np.exp((log_none_before - log_none).clip(max=30)) < _WRONG * some_before
    return expit(odds) / np.where(needs_one, some, 1)[wholes], is_wrong & needs_one


def _whitening(centred: Floats) -> Floats:
    """Axes along which the vectors vary about alike. The mean variance is added to each, to keep noise small."""
    width = centred.shape[1]
    count = min(_AXES, width, len(centred))
    variances, axes = eigh(centred.T @ centred / len(centred), subset_by_index=(width - count, width - 1))
    scaled: Floats = (axes / np.sqrt(variances.clip(0) + variances.mean() + 1e-30)).astype(np.float32)
    return scaled


def _standardised(scores: Floats, background: Mask) -> Floats:
    standard: Floats = (scores - scores[background].mean()) / (scores[background].std() or 1)
    return standard


def _best(scores: Floats, wholes: Ints) -> Ints:
    """The place of the highest score of each whole, in the order of the wholes."""
    order = np.lexsort((-scores, wholes))
    return order[np.unique(wholes[order], return_index=True)[1]]
