"""The click and search relevance of Li et al. (2014), section 2.3."""

import math
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping
from functools import cache
from typing import TypeVar

from tagrel_index.errors import InputError
from tagrel_index.evidence.phrases import Phrases
from tagrel_index.evidence.words import ENGLISH

Image = TypeVar("Image", bound=Hashable)
Tag = TypeVar("Tag", bound=Hashable)

ENGINE_WEIGHTS: Mapping[str, float] = {"google": 1.0, "yahoo": 0.5, "bing": 0.5}
DEFAULT_ENGINE_WEIGHT = 0.5


def click_totals(rows: Iterable[tuple[Image, str, int]], tags: Phrases[Tag]) -> dict[tuple[Image, Tag], float]:
    """Each pair's total clicks, over the queries that mention the tag. Rows are (image, query, clicks), streamed."""
    mentioned: Callable[[str], list[Tag]] = cache(tags.find)
    totals: defaultdict[tuple[Image, Tag], float] = defaultdict(float)
    for image, query, clicks in rows:
        if clicks < 0:
            raise InputError(f"{image}, query {query!r}: clicks cannot be negative, but are {clicks}")
        for tag in mentioned(query) if clicks else ():
            totals[image, tag] += clicks
    return totals


def search_totals(
    rows: Iterable[tuple[Image, str, int, str]],
    tags: Phrases[Tag],
    weights: Mapping[str, float],
    default_weight: float,
    exact: bool,
) -> dict[tuple[Image, Tag], float]:
    """Equation 1: for each pair, the sum of weight(engine) / sqrt(rank) over its (image, query, rank, engine) rows."""
    mentioned: Callable[[str, bool], list[Tag]] = cache(tags.find)
    by_engine = {engine.casefold(): weight for engine, weight in weights.items()}
    totals: defaultdict[tuple[Image, Tag], float] = defaultdict(float)
    for image, query, rank, engine in rows:
        if rank < 1:
            raise InputError(f"{image}, query {query!r}: ranks start at 1, but this one is {rank}")
        for tag in mentioned(query, exact):
            totals[image, tag] += by_engine.get(engine.casefold(), default_weight) / math.sqrt(rank)
    return totals


def click_relevance(rows: Iterable[tuple[Image, str, int]], tag: str, language: str = ENGLISH) -> dict[Image, float]:
    """Each image's total clicks over the queries that match the tag. Rows are (image, query, clicks), streamed."""
    return {image: total for (image, _), total in click_totals(rows, Phrases([(tag, tag)], language)).items()}


def search_relevance(
    rows: Iterable[tuple[Image, str, int, str]],
    tag: str,
    weights: Mapping[str, float] = ENGINE_WEIGHTS,
    default_weight: float = DEFAULT_ENGINE_WEIGHT,
    exact: bool = False,
    language: str = ENGLISH,
) -> dict[Image, float]:
    """Equation 1: the sum of weight(engine) / sqrt(rank) over matching (image, query, rank, engine) rows."""
    totals = search_totals(rows, Phrases([(tag, tag)], language), weights, default_weight, exact)
    return {image: total for (image, _), total in totals.items()}
