"""Matching queries to tags, and the click and search relevance of Li et al. (2014), section 2.3."""

import math
import unicodedata
from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping
from functools import lru_cache
from itertools import groupby
from typing import TypeVar

from tagrel_index.errors import InputError

Image = TypeVar("Image", bound=Hashable)

ENGINE_WEIGHTS: Mapping[str, float] = {"google": 1.0, "yahoo": 0.5, "bing": 0.5}
DEFAULT_ENGINE_WEIGHT = 0.5


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


_STOP_WORDS = _words(
    "a an and are as at be best by for free from how image in into is it its jpg me my near of on or our photo pic "
    "picture png that the this to was what where who with without your"
)
_NOT_PLURAL = _words(
    "news lens series species canvas atlas christmas texas paris clothes jeans shorts glasses sunglasses physics "
    "athletics gymnastics mars alps always this his has was does yes chaos cosmos vegas angeles wales athens"
)
_IRREGULAR = {
    **{word + "s": word for word in _words("movie cookie brownie zombie selfie hoodie smoothie collie prairie")},
    **{word + "s": word for word in _words("ski taxi bikini kiwi safari menu emu tutu moustache mustache quiche")},
    **{word + "es": word for word in _words("bus gas lens canvas cactus circus octopus walrus iris campus virus")},
    **{word + "es": word for word in _words("tomato potato volcano hero mango mosquito buffalo flamingo domino")},
    **{word[:-1] + "ves": word for word in _words("leaf wolf calf shelf loaf scarf half elf hoof thief")},
    "knives": "knife",
    "wives": "wife",
    "men": "man",
    "women": "woman",
    "children": "child",
    "feet": "foot",
    "teeth": "tooth",
    "geese": "goose",
    "mice": "mouse",
    "cacti": "cactus",
}
# Scripts written without spaces. Each character is a term, so that a tag matches as a phrase inside a query.
_UNSPACED = ("CJK", "HIRAGANA", "KATAKANA", "THAI", "LAO", "KHMER", "MYANMAR")


def _singular(word: str) -> str:
    if word in _IRREGULAR:
        return _IRREGULAR[word]
    if len(word) < 4 or word in _NOT_PLURAL or not word.endswith("s") or word.endswith(("ss", "us", "is")):
        return word
    if word.endswith("ies") and len(word) > 4:
        return word[:-3] + "y"
    return word[:-2] if word.endswith(("sses", "shes", "ches", "xes", "zzes")) else word[:-1]


def _split(text: str) -> list[str]:
    folded = unicodedata.normalize("NFKC", text).lower()
    # Unlike \w, this keeps the combining marks of Indic scripts, and emoji, inside their words.
    runs = groupby(folded, lambda letter: letter.isalnum() or unicodedata.category(letter) in ("Mn", "Mc", "So"))
    return ["".join(run) for is_word, run in runs if is_word]


def _unspaced(letter: str) -> bool:
    return not letter.isascii() and unicodedata.name(letter, "").startswith(_UNSPACED)


@lru_cache(maxsize=65_536)
def terms(text: str) -> tuple[str, ...]:
    """The words of a query or tag, with case, Unicode form and English plurals folded."""
    found: list[str] = []
    for word in _split(text):
        for unspaced, run in groupby(word, _unspaced):
            letters = "".join(run)
            found.extend(letters if unspaced else [_singular(letters.casefold())])
    return tuple(found)


def matches(query_terms: tuple[str, ...], tag_terms: tuple[str, ...], exact: bool = False) -> bool:
    """Whether the query holds the tag as a phrase of whole words or, when `exact`, is the tag."""
    width = len(tag_terms)
    if not width or (exact and len(query_terms) != width):
        return False
    return any(query_terms[start : start + width] == tag_terms for start in range(len(query_terms) - width + 1))


def vocabulary_words(query: str) -> list[str]:
    """The distinct singular words of a query that could be tags."""
    words = dict.fromkeys(_singular(word) for word in _split(query))
    return [
        word for word in words if word not in _STOP_WORDS and not word.isdigit() and (len(word) > 1 or _unspaced(word))
    ]


def click_relevance(rows: Iterable[tuple[Image, str, int]], tag: str) -> dict[Image, float]:
    """Each image's total clicks over the queries that match the tag. Rows are (image, query, clicks), streamed."""
    wanted = terms(tag)
    totals: defaultdict[Image, float] = defaultdict(float)
    for image, query, clicks in rows:
        if clicks < 0:
            raise InputError(f"{image}, query {query!r}: clicks cannot be negative, but are {clicks}")
        if clicks and matches(terms(query), wanted):
            totals[image] += clicks
    return dict(totals)


def search_relevance(
    rows: Iterable[tuple[Image, str, int, str]],
    tag: str,
    weights: Mapping[str, float] = ENGINE_WEIGHTS,
    default_weight: float = DEFAULT_ENGINE_WEIGHT,
    exact: bool = False,
) -> dict[Image, float]:
    """Equation 1: the sum of weight(engine) / sqrt(rank) over matching (image, query, rank, engine) rows."""
    wanted = terms(tag)
    by_engine = {engine.casefold(): weight for engine, weight in weights.items()}
    totals: defaultdict[Image, float] = defaultdict(float)
    for image, query, rank, engine in rows:
        if rank < 1:
            raise InputError(f"{image}, query {query!r}: ranks start at 1, but this one is {rank}")
        if matches(terms(query), wanted, exact):
            totals[image] += by_engine.get(engine.casefold(), default_weight) / math.sqrt(rank)
    return dict(totals)
