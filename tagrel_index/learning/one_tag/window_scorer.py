"""A tag's scorer of windows, learned from tags on whole images.

Nobody says which of an example's windows shows the tag. So each round takes the windows that the scorer so far likes
best, in the examples and in the other images that it mistakes for them, as Negative Bootstrap takes whole images. A
linear discriminant tells the two apart, and the scorer is the mean of the rounds, plus the tag's name. The first round
has only the name to go by, or with no name takes all windows alike.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.special import softmax

from tagrel_index.arrays import Floats, Ints, Mask
from tagrel_index.evidence.collection import Collection, Names
from tagrel_index.learning.one_tag.source_scorers import SourceScorer, moments
from tagrel_index.learning.one_tag.training_set import TrainingSet
from tagrel_index.learning.scorers.calibration import auc
from tagrel_index.scoring.model import Part
from tagrel_index.scoring.windows import BITS, COUNT, Bytes, Windows, fractions, unpacked

SOURCE = "windows"
LEAST_SHARE = 0.1
"""A tag whose windows earn less of its model's weight is one of the whole picture, and its model does without them."""

_SPREAD = 2.7  # of the products over all windows. The larger it is, the more an image is scored by its best one alone
_SHRINKAGE = 3.0  # added to the variance of each sign
_ROUNDS = 2
_BEST_WINDOWS = 8  # of an image. Where they have most of the weight, the others are not unpacked
_MOST_EXAMPLES, _CANDIDATES, _HARD_NEGATIVES = 200, 2000, 60  # images, in a round
_HARD_WEIGHT = 0.5  # of the hard negatives' windows, against that of the examples' best ones
_SURROUNDINGS_WEIGHT = 0.4  # of the examples' other windows, or a ball would be placed on the grass that goes with it
_ADOPTED = 0.7  # of the images that probably show the tag without carrying it
_EQUAL_SAY = 25  # with so many examples, what is learned from them counts as much as the name
_BOX_WORTH = 2  # examples, since nothing about it is guessed. With more, five boxes outweigh a name that is better
_FIT = 4  # a window counts for a drawn box by their overlap to this power
_BORNE_OUT = 0.75  # the AUC on the examples from which a name is fully believed
_NAME_WORTH = 2  # examples that bear it out
_COVARIANCE_WINDOWS = 20_000


class _Space:
    """The mean and the covariance of the collection's windows, which all tags share."""

    def __init__(self, collection: Collection) -> None:
        assert collection.windows is not None
        self.signs: Bytes = collection.windows["signs"]
        every = len(collection.sample) * COUNT
        drawn = np.random.default_rng(0).choice(every, min(every, _COVARIANCE_WINDOWS), replace=False)
        some = unpacked(self.signs[collection.sample[drawn // COUNT], drawn % COUNT])
        self.mean: Floats = some.mean(axis=0)
        some -= self.mean
        self._covariance = some.T @ some / len(some)
        self._precision = np.linalg.inv(self._covariance + _SHRINKAGE * np.eye(BITS)).astype(np.float32)

    def standardised(self, weights: Floats) -> Floats:
        """Weights (..., BITS) whose products with the windows have a deviation of 1. Zero stays zero."""
        variance = ((weights @ self._covariance) * weights).sum(axis=-1, keepdims=True)
        # The floor is for a collection of identical pictures, whose windows hardly vary along any direction.
        least = 1e-3 * np.square(weights).sum(axis=-1, keepdims=True) + 1e-30
        return np.asarray(weights / np.sqrt(np.maximum(variance, least)), dtype=np.float32)

    def discriminant(self, difference: Floats) -> Floats:
        return self.standardised(difference @ self._precision)

    def centre(self, rows: Ints, shares: Floats) -> Floats:
        """The mean of these images' windows under `shares` (rows, COUNT), less the mean window."""
        best = np.argsort(-shares, axis=1, kind="stable")
        if np.take_along_axis(shares, best[:, :_BEST_WINDOWS], axis=1).sum() > shares.sum() / 2:
            best = best[:, :_BEST_WINDOWS]
        kept = np.take_along_axis(shares, best, axis=1).astype(np.float32).ravel()
        ones: Floats = kept @ np.unpackbits(self.signs[rows[:, None], best], axis=-1).reshape(-1, BITS) / kept.sum()
        return 2 * ones - 1 - self.mean


@dataclass
class _Lesson:
    """What the fits of one tag share. There is one fit without each fold, and a last one with all the images."""

    training: TrainingSet
    windows: Windows
    space: _Space
    name: Floats
    """The name's weights, as far as the examples bear it out, or zeros."""
    positives: Ints
    overlaps: Floats
    """(positives, COUNT): how well each window fits the box that was drawn on the image, or zeros."""
    surroundings: Floats
    """(positives, BITS): the mean of each one's windows, less the mean window."""


def window_scorer(training: TrainingSet, examples: Mask, names: Names | None) -> dict[str, SourceScorer]:
    """The scorer under its source's name, if there are windows. `examples` span the collection."""
    collection = training.collection
    if collection.windows is None or not training.recipe.adapt:
        return {}
    space, drawn = collection.derived(_Space), collection.boxes.get(training.tag, {})
    positives = _positives(training, examples, drawn)
    name = _name(training, collection.windows, space, names, positives)
    overlaps = _overlaps(collection.windows, positives, drawn)
    surroundings = 2 * np.unpackbits(space.signs[positives], axis=-1).mean(axis=1, dtype=np.float32) - 1 - space.mean
    fits, negatives = _bootstrap(_Lesson(training, collection.windows, space, name, positives, overlaps, surroundings))
    if not fits[-1].any():
        return {}

    scores = _pooled(fits, collection.windows[training.rows])
    means, spreads = np.array([moments(own[training.sampled]) for own in scores.T]).T
    held_out = ((scores - means) / spreads)[np.arange(len(scores)), training.folds[training.rows]]
    nothing = np.zeros(collection.vectors.shape[1], dtype=np.float32)
    part = Part(nothing, float(-means[-1] / spreads[-1]), windows=fits[-1], window_gain=float(1 / spreads[-1]))
    return {SOURCE: SourceScorer(part, held_out, negatives)}


def without_idle_windows(sources: NDArray[np.str_], weights: Floats) -> Floats:
    """Fusion weights, in which windows that earned little give their share to the others."""
    kept = np.where((sources == SOURCE) & (weights < LEAST_SHARE), 0, weights)
    return np.asarray(kept / kept.sum()) if SOURCE in sources else weights


def _pooled(weights: Floats, windows: Windows) -> Floats:
    from tagrel_index.scoring.signs import SignWeights  # numba is slow to import, and other features do without

    return SignWeights(weights).pooled(windows)[0]


def _shares(weights: Floats, signs: Bytes) -> Floats:
    """(images, COUNT): how much of each image's score each of its windows makes."""
    from tagrel_index.scoring.signs import SignWeights

    shares: Floats = softmax(SignWeights(weights[None]).products(signs)[:, :, 0], axis=1)
    return shares


def _positives(training: TrainingSet, examples: Mask, drawn: Mapping[int, Sequence[float]]) -> Ints:
    """The sources' relevant positives and the accepted images. Those with a box come first."""
    relevant = (training.mask(*training.positives.values()) & examples) | training.accepted
    rows = training.rng.permutation(np.flatnonzero(relevant))
    return rows[np.argsort(~np.isin(rows, list(drawn)), kind="stable")][:_MOST_EXAMPLES]


def _name(training: TrainingSet, windows: Windows, space: _Space, names: Names | None, positives: Ints) -> Floats:
    if names is None or names.window_axes is None or not names.vectors[training.tag].any():
        return np.zeros(BITS, dtype=np.float32)
    has_phrases = names.scenes is not None and names.scenes[training.tag].any()
    text = (names.scenes if names.scenes is not None and has_phrases else names.vectors)[training.tag]
    name = space.standardised(text @ names.window_axes)
    rows = np.r_[positives, training.rng.permutation(training.pool)[: 2 * _MOST_EXAMPLES]]
    if not 0 < len(positives) < len(rows):
        return name
    # A cat called Mochi is not to be looked for among the sweets.
    lift = auc(_pooled(_SPREAD * name[None], windows[rows])[:, 0], np.arange(len(rows)) < len(positives)) - 0.5
    borne_out = float(np.clip(lift / (_BORNE_OUT - 0.5), 0, 1))
    return name * ((_NAME_WORTH + len(positives) * borne_out) / (_NAME_WORTH + len(positives)))


def _overlaps(windows: Windows, positives: Ints, drawn: Mapping[int, Sequence[float]]) -> Floats:
    """The intersection over the union of each window's box and the drawn one."""
    boxes = np.array([drawn.get(row, (0, 0, 0, 0)) for row in positives.tolist()], np.float32).reshape(-1, 1, 4)
    own = fractions(windows["boxes"][positives])

    def area(low: Floats, high: Floats) -> Floats:
        product: Floats = (high - low).clip(min=0).prod(axis=-1)
        return product

    shared = area(np.maximum(own, boxes)[..., :2], np.minimum(own, boxes)[..., 2:])
    united = area(own[..., :2], own[..., 2:]) + area(boxes[..., :2], boxes[..., 2:]) - shared
    return np.asarray(shared / united.clip(min=1e-9))


def _bootstrap(lesson: _Lesson) -> tuple[Floats, Ints]:
    """The weights of each fit, and the images that the last was trained against."""
    training, space = lesson.training, lesson.space
    learned = np.zeros((training.recipe.folds + 1, BITS), dtype=np.float32)
    fits = learned + _SPREAD * lesson.name
    pool, negatives = training.pool[~training.labelled[training.pool]], training.pool[:0]
    worth = np.where(lesson.overlaps.any(axis=1), _BOX_WORTH, 1)
    for _ in range(_ROUNDS if len(lesson.positives) else 0):
        candidates = np.union1d(training.rng.permutation(pool)[:_CANDIDATES], np.flatnonzero(training.rejected))
        for fold, scores in enumerate(_pooled(fits, lesson.windows[candidates]).T):
            kept = training.folds[lesson.positives] != fold
            if not kept.any():
                continue
            ranked = candidates[np.argsort(-scores, kind="stable")]
            # With no name, the first round has no ranking to go by.
            adopted, hard = _split(training, ranked[(training.folds[ranked] != fold) & fits[fold].any()], kept.sum())
            learned[fold] += _discriminant(lesson, kept, adopted, hard, fits[fold])
            say = np.sqrt(worth[kept].sum() / _EQUAL_SAY)
            fits[fold] = _SPREAD * space.standardised(lesson.name + say * space.standardised(learned[fold]))
            if fold == training.recipe.folds:
                negatives = np.union1d(negatives, hard)
    return fits, negatives


def _split(training: TrainingSet, ranked: Ints, examples: int) -> tuple[Ints, Ints]:
    """The images to take as further examples, and the hard negatives, among other images that are ranked best first.

    The very first probably show the tag, although nobody wrote it. Thorough owners leave out a known share, so there
    most of those are adopted. Otherwise they are only passed over. A person's no makes an image a negative in any case.
    """
    if training.thorough:
        left_out = 1 / max(training.tagging.written, 0.5) - 1
        suspects = left_out * training.written[training.collection.sample].mean() * len(ranked)
    else:
        suspects = training.bootstrap.skip_share * len(ranked)
    is_suspect = (np.arange(len(ranked)) < round(suspects)) & ~training.rejected[ranked]
    adopted = min(int(_ADOPTED * suspects), examples // 2) if training.thorough else 0
    return ranked[is_suspect][:adopted], ranked[~is_suspect][:_HARD_NEGATIVES]


def _discriminant(lesson: _Lesson, kept: Mask, adopted: Ints, hard: Ints, weights: Floats) -> Floats:
    """One round, on the `kept` positives: what tells their best windows from the hard negatives', and from others."""
    space, is_drawn = lesson.space, kept & lesson.overlaps.any(axis=1)
    guessed, boxed = np.r_[lesson.positives[kept & ~is_drawn], adopted], lesson.positives[is_drawn]
    difference = np.zeros(BITS, dtype=np.float32)
    if len(guessed):
        difference += len(guessed) * space.centre(guessed, _shares(weights, space.signs[guessed]))
    if len(boxed):
        fit = (lesson.overlaps[is_drawn] / lesson.overlaps[is_drawn].max(axis=1, keepdims=True)) ** _FIT
        difference += _BOX_WORTH * len(boxed) * space.centre(boxed, fit / fit.sum(axis=1, keepdims=True))
    difference /= len(guessed) + _BOX_WORTH * len(boxed)
    difference -= _SURROUNDINGS_WEIGHT * lesson.surroundings[kept].mean(axis=0)
    if len(hard):
        difference -= _HARD_WEIGHT * space.centre(hard, _shares(weights, space.signs[hard]))
    return space.discriminant(difference)
