"""Simulated search results and clicks, from what is true of each image.

The mistakes are independent of what an image looks like. Those of real engines and users are not, so a figure from
these logs is an optimistic one.
"""

from collections.abc import Collection, Iterator, Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

Truth = Mapping[str, Collection[str]]

ENGINE_SKILL = {"google": 2.0, "bing": 1.5, "yahoo": 1.2}
PHRASINGS = ("{}", "{} pictures", "{} wallpaper", "Beautiful {}", "{} photos", "free {} images")  # commonest first


def simulate_searches(
    truth: Truth, seed: int = 0, depth: int = 100, skill: Mapping[str, float] = ENGINE_SKILL
) -> list[tuple[str, str, int, str]]:
    """Rows of (image, query, rank, engine): each engine's first `depth` results for each tag in `truth`.

    `truth` maps an image to the tags that are true of it. An engine ranks by relevance (0 or 1) times its skill, plus
    standard normal noise, so one of skill 0 ranks at random.
    """
    random = np.random.default_rng([seed, 1])
    images = sorted(truth)
    return [
        (images[row], tag, rank, engine)
        for tag, relevant in _relevance(truth, images)
        for engine in skill
        for rank, row in enumerate(_results(relevant, skill[engine], depth, random), start=1)
    ]


def simulate_clicks(
    truth: Truth, seed: int = 0, depth: int = 100, searches: int = 1000, skill: float = 1.5, wrong: float = 0.15
) -> list[tuple[str, str, int]]:
    """Rows of (image, query, clicks), from about `searches` searches per tag on an engine of that `skill`.

    Tags and phrasings follow Zipf's law. A result is looked at with probability 1 / rank, and is then clicked with
    probability 0.6 if it is relevant and `wrong` if it is not.
    """
    random = np.random.default_rng([seed, 2])
    images = sorted(truth)
    tags = list(_relevance(truth, images))
    rows = []
    for (tag, relevant), popularity in zip(tags, random.permutation(_zipf(len(tags))), strict=True):
        for phrasing, share in zip(PHRASINGS, _zipf(len(PHRASINGS)), strict=True):
            shown = _results(relevant, skill, depth, random)
            chance = np.where(relevant[shown], 0.6, wrong) / np.arange(1, len(shown) + 1)
            clicks = random.binomial(round(searches * len(tags) * popularity * share), chance)
            rows += [(images[row], phrasing.format(tag), int(n)) for row, n in zip(shown, clicks, strict=True) if n]
    return rows


def _relevance(truth: Truth, images: Sequence[str]) -> Iterator[tuple[str, NDArray[np.bool_]]]:
    for tag in sorted({tag for tags in truth.values() for tag in tags}):
        yield tag, np.array([tag in truth[image] for image in images])


def _results(relevant: NDArray[np.bool_], skill: float, depth: int, random: np.random.Generator) -> NDArray[np.intp]:
    return np.argsort(-(skill * relevant + random.standard_normal(len(relevant))))[:depth]


def _zipf(count: int) -> NDArray[np.float64]:
    weights = 1 / np.arange(1, count + 1)
    return np.asarray(weights / weights.sum())
