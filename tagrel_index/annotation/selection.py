"""How many tags an image gets, and which.

A selector takes the scores of the visual tags and returns two (images, tags) arrays: which pairs it chooses, and the
priority that orders them. A new one is a function and a line in `_SELECTORS`.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from tagrel_index.arrays import Floats, Ints, Mask
from tagrel_index.errors import InputError
from tagrel_index.scoring.families import Families, Fields, Parents
from tagrel_index.scoring.model import TagProfile, fields_of
from tagrel_index.scoring.scores import Scores

Selector = Callable[[Scores, Sequence[TagProfile], int], tuple[Mask, Floats]]

LIKELY = 0.4
"""A model says that an image shows a tag from this probability on. It is tagrel._likely() in SQL.

The threshold that maximises F1 is half of the best F1 that can be reached, so this suits an F1 of about 0.8.
"""
RECALL_WEIGHT = 1.5
"""The weight of recall in the expected F-measure.

Owner chances are fitted to all images, including those that nobody tagged. So their sum understates how many tags an
image deserves, and a weight above 1 makes up for it.
"""
OWN_WEIGHT = 0.8
"""The adaptive selectors' w: how much of a novel tag's score is its own, and not that of related judged tags."""


def expected_f_count(falling: Floats, recall_weight: float = 1.0) -> Ints:
    """For each row of falling chances p, the k that maximises (p_1 + ... + p_k) / (k + recall_weight * sum of p)."""
    gains = np.cumsum(falling, axis=1)
    gains /= np.arange(1, falling.shape[1] + 1, dtype=np.float32) + recall_weight * gains[:, -1:]
    counts: Ints = gains.argmax(axis=1) + 1
    return counts


def _best(priority: Floats, counts: Ints | int) -> Mask:
    chosen = np.zeros(priority.shape, dtype=bool)
    wanted = np.arange(priority.shape[1]) < np.reshape(counts, (-1, 1))
    np.put_along_axis(chosen, np.argsort(-priority, axis=1, kind="stable"), wanted, axis=1)
    return chosen


def _thresholds(profiles: Sequence[TagProfile]) -> Floats:
    return np.array([np.inf if profile.threshold is None else profile.threshold for profile in profiles])


def _expected_f(scores: Scores, profiles: Sequence[TagProfile], top_k: int) -> tuple[Mask, Floats]:
    images, columns = np.indices(scores.probability.shape).reshape(2, -1)
    return _by_expected_f(scores, profiles, images, columns).reshape(scores.probability.shape), scores.owner_chance


def _by_expected_f(scores: Scores, profiles: Sequence[TagProfile], images: Ints, columns: Ints) -> Mask:
    """Which of some pairs, in the order of their images, are chosen. The others count for nothing."""
    chance, probability = scores.owner_chance[images, columns], scores.probability[images, columns]
    places = np.arange(len(images)) - np.searchsorted(images, images)
    side_by_side = np.zeros((len(scores.probability), places.max(initial=0) + 1), dtype=chance.dtype)
    side_by_side[images, places] = chance
    falling = np.sort(side_by_side, axis=1)[:, ::-1]
    least = falling[np.arange(len(falling)), expected_f_count(falling, RECALL_WEIGHT) - 1]
    thresholds, thorough = _thresholds(profiles)[columns], np.array([profile.thorough for profile in profiles])
    chosen = np.where(np.isfinite(thresholds), probability >= thresholds, (chance >= least[images]) | thorough[columns])
    return chosen & (probability >= LIKELY)


def _top_k(scores: Scores, profiles: Sequence[TagProfile], top_k: int) -> tuple[Mask, Floats]:
    return _best(scores.probability, top_k), scores.probability


def _adaptive(
    support: Callable[[Floats, Floats], Floats], scores: Scores, profiles: Sequence[TagProfile], top_k: int
) -> tuple[Mask, Floats]:
    """Li et al. (2014): judged tags over their thresholds, and the same share of the novel tags.

    Novel tags are ranked by their own probability and by the `support` of the chosen tags that occur with them. The
    paper leaves its three kinds of support open, so they are reconstructed.
    """
    thresholds = _thresholds(profiles)
    seen, novel = np.flatnonzero(np.isfinite(thresholds)), np.flatnonzero(np.isinf(thresholds))
    if not len(seen):  # the ratio is undefined until some tag is judged
        return _expected_f(scores, profiles, top_k)
    chosen = scores.probability >= thresholds
    accepted = chosen[:, seen].sum(axis=1)
    similarity = np.array(
        [[_similarity(profiles[judged], profiles[tag]) for tag in novel.tolist()] for judged in seen.tolist()],
        dtype=np.float32,
    )
    context = (support(scores.probability[:, seen], thresholds[seen]) * chosen[:, seen]) @ similarity
    updated = OWN_WEIGHT * scores.probability[:, novel] + (1 - OWN_WEIGHT) * context / np.maximum(accepted, 1)[:, None]
    chosen[:, novel] = _best(updated, np.floor(len(novel) * accepted / len(seen) + 0.5).astype(int))
    return chosen, scores.probability


def _similarity(first: TagProfile, second: TagProfile) -> float:
    return first.related.get(second.tag) or second.related.get(first.tag, 0.0)


def _margin(probability: Floats, thresholds: Floats) -> Floats:
    return probability / np.maximum(thresholds, 1e-6) - 1


def _plain(probability: Floats, thresholds: Floats) -> Floats:
    return probability


def _ranked(probability: Floats, thresholds: Floats) -> Floats:
    ranked: Floats = 1 - np.argsort(np.argsort(-probability, axis=1), axis=1) / probability.shape[1]
    return ranked


_SELECTORS: dict[str, Selector] = {
    "expected-f": _expected_f,
    "adaptive-1": partial(_adaptive, _margin),
    "adaptive-2": partial(_adaptive, _plain),
    "adaptive-3": partial(_adaptive, _ranked),
    "top-k": _top_k,
}
SELECTORS = tuple(_SELECTORS)


def select(
    scores: Scores,
    profiles: Sequence[TagProfile],
    selector: str = "expected-f",
    min_probability: float = 0.0,
    max_tags: int = 20,
    top_k: int = 5,
    *,
    fields: Fields | None = None,
    parents: Parents | None = None,
    passed_over: Mask | None = None,
) -> list[Ints]:
    """For each image, the columns of its tags, best first. There may be none, and a gated tag is never one.

    A field gives an image its most probable value or none. Left out, `fields` are those that the models were trained
    with. If you pass `fields` and `parents` to `reconcile`, pass the same here. The pairs in `passed_over`, which is
    (images, tags), are not chosen and take up no place.
    """
    images, columns = select_pairs(
        scores, profiles, selector, min_probability, max_tags, top_k, fields, parents, passed_over
    )
    return np.split(columns, np.cumsum(np.bincount(images, minlength=len(scores.score))))[:-1]


def select_pairs(
    scores: Scores,
    profiles: Sequence[TagProfile],
    selector: str,
    min_probability: float,
    max_tags: int,
    top_k: int,
    fields: Fields | None,
    parents: Parents | None,
    passed_over: Mask | None = None,
) -> tuple[Ints, Ints]:
    """What `select` chooses, as the rows and the columns of the pairs."""
    if selector not in _SELECTORS:
        raise InputError(f"there is no selector {selector!r}; choose from {', '.join(SELECTORS)}")
    is_visual = np.array([profile.visual for profile in profiles], dtype=bool)
    visual = np.flatnonzero(is_visual)
    if not len(visual):
        return visual, visual
    families = Families(len(profiles), fields_of(profiles) if fields is None else fields, parents)
    allowed = (scores.probability >= min_probability) & is_visual
    if families.values:
        allowed &= ~outvoted(scores.probability, families)
    if passed_over is not None:
        allowed &= ~passed_over
    if selector == "expected-f":
        # A pair that cannot be chosen must not affect how many tags the image gets. That way a new model changes the
        # annotations of only those images for which it, or the model before it, stores a score.
        images, columns = np.divmod(np.flatnonzero(allowed), len(profiles))
        chosen = _by_expected_f(scores, profiles, images, columns)
        images, columns = images[chosen], columns[chosen]
        priority = scores.owner_chance[images, columns]
    else:
        scores, allowed = scores.columns(visual), allowed[:, visual]
        # A field's value that lost to a rival must not take up one of the image's places.
        if families.values or (passed_over is not None and passed_over.any()):
            scores = replace(scores, probability=np.where(allowed, scores.probability, 0))
        chosen, priorities = _SELECTORS[selector](scores, [profiles[column] for column in visual.tolist()], top_k)
        images, places = np.nonzero(chosen & allowed)
        columns, priority = visual[places], priorities[images, places]
    by_name = np.argsort(np.argsort([profile.tag for profile in profiles]))  # a parent ties with its child
    order = np.lexsort((by_name[columns], -priority, images))
    order = order[np.arange(len(order)) - np.searchsorted(images, images) < max_tags]
    return images[order], columns[order]


def outvoted(probability: Floats, families: Families) -> Mask:
    """The field values that an image cannot get: all but its most probable one, and that one too if it is unlikely."""
    lost = np.zeros(probability.shape, dtype=bool)
    for values in families.values.values():
        own = probability[:, values]
        lost[:, values] = (np.arange(len(values)) != own.argmax(axis=1)[:, None]) | (own < LIKELY)
    return lost
