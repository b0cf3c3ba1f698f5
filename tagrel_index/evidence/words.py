"""Splitting a text into words, and reducing each to the term that its other forms share."""

import re
import unicodedata
from functools import cache, lru_cache
from itertools import groupby
from typing import NamedTuple

import Stemmer
import stop_words

from tagrel_index.evidence.starters import starter_words
from tagrel_index.limits import MAX_TAG_CHARACTERS

ENGLISH = "en"
RULES = 4
"""Raise it when a text gets other terms than before, so that the stored ones are worked out again."""

# The published English list has such words as "fire" and "home", and lacks those with which people ask for images.
_ENGLISH_STOP_WORDS = """a an and are as at be best by for free from how image in into is it its jpg me my near of on or
    our photo pic picture png that the this to was what where who with without your"""
# The plurals that Snowball does not bring together with their singulars.
_ENGLISH_IRREGULARS = {
    "men": "man", "women": "woman", "children": "child", "feet": "foot", "teeth": "tooth", "geese": "goose",
    "mice": "mouse", "cacti": "cactus", "buses": "bus", "leaves": "leaf", "wolves": "wolf", "calves": "calf",
    "shelves": "shelf", "loaves": "loaf", "scarves": "scarf", "hooves": "hoof", "knives": "knife", "wives": "wife",
    "lenses": "lens", "gases": "gas", "canvases": "canvas", "irises": "iris", "menus": "menu",
}  # fmt: skip
# Scripts written without spaces. Each character is a term, so that a tag matches as a phrase inside a text.
_UNSPACED = ("CJK", "HIRAGANA", "KATAKANA", "THAI", "LAO", "KHMER", "MYANMAR")
_POSSESSIVE = re.compile(r"(?<=\w)['\u2019]s\b")
_LETTER_AND_WORD = re.compile(r"(?<![\w-])([a-z])[-\u2010](?=[a-z]{2})")  # the shirt in "t-shirt" is no word of its own
# The stemmer knows Norwegian as `no`, and the stop word lists know it as `nb`. Both know its name.
_LIBRARY_NAMES = dict.fromkeys(("no", "nb", "nn"), "norwegian")
_WITH_DOTLESS_I = ("tr", "az")
# The published Turkish list was decoded with the wrong code page, which changed these three letters.
_TURKISH_REPAIRS = str.maketrans("ýþð", "ışğ")
_BOUND = "\0"  # stands for that hyphen while a text is split


class Word(NamedTuple):
    spelling: str
    term: str


def language_code(language: str) -> str:
    """The ISO 639-1 code of `de`, `de-AT` or `German`. Raises ValueError for anything else."""
    given = re.split(r"[-_]", language.strip().lower())[0]
    codes: dict[str, str] = {name: code for code, name in stop_words.LANGUAGE_MAPPING.items()}
    code = codes.get(given, given)
    if not re.fullmatch("[a-z]{2}", code):
        raise ValueError("give the language's two-letter code, such as en, de or ja")
    return code


def _lower(text: str, language: str) -> str:
    """Python gives a dotted capital I a second dot, and does not know that in Turkish a plain I has none."""
    if language in _WITH_DOTLESS_I:
        text = text.replace("I", "ı")
    return text.lower().replace("i\u0307", "i")


@lru_cache(maxsize=200_000)
def term(word: str, language: str = ENGLISH) -> str:
    """The Snowball stem of one word, or the word itself in a language that has no stemmer."""
    word = _lower(word, language).casefold().replace("-", "")
    if language == ENGLISH:
        word = _ENGLISH_IRREGULARS.get(word, word)
    try:
        # Each call has a stemmer of its own, since threads cannot share one.
        stem: str = Stemmer.Stemmer(_LIBRARY_NAMES.get(language, language), 0).stemWord(word)
    except KeyError:
        return word
    # An English noun inflects for the plural alone. Any other ending makes another tag: a park is no parking.
    return stem + word[len(stem) :].rstrip("eisy") if language == ENGLISH else stem


def split(text: str, language: str) -> list[str]:
    """The runs of letters and digits, in lower case."""
    folded = _POSSESSIVE.sub("", _lower(unicodedata.normalize("NFKC", text), language).replace(_BOUND, " "))
    runs = groupby(_LETTER_AND_WORD.sub(rf"\1{_BOUND}", folded), _is_in_word)
    return ["".join(run).replace(_BOUND, "-") for is_word, run in runs if is_word]


def _is_in_word(letter: str) -> bool:
    # Unlike \w, this keeps the combining marks of Indic scripts, and emoji, inside their words.
    return letter.isalnum() or letter == _BOUND or unicodedata.category(letter) in ("Mn", "Mc", "So")


def is_unspaced(letter: str) -> bool:
    return not letter.isascii() and unicodedata.name(letter, "").startswith(_UNSPACED)


def words(text: str, language: str = ENGLISH) -> list[Word]:
    """The text's words in order. One that is too long for any tag is cut."""
    found: list[Word] = []
    for run in split(text, language):
        for unspaced, letters in [(False, run)] if run.isascii() else groupby(run, is_unspaced):
            if unspaced:
                found += (Word(letter, letter) for letter in letters)
            else:
                spelling = "".join(letters)[:MAX_TAG_CHARACTERS]
                found.append(Word(spelling, term(spelling, language)))
    return found


@lru_cache(maxsize=65_536)
def terms(text: str, language: str = ENGLISH) -> tuple[str, ...]:
    """The words of a query or tag, with case, Unicode form and inflection folded."""
    return tuple(word.term for word in words(text, language))


@cache
def _stop_words(language: str) -> frozenset[str]:
    if language == ENGLISH:
        return frozenset(term(word) for word in _ENGLISH_STOP_WORDS.split())
    if (name := _LIBRARY_NAMES.get(language) or stop_words.LANGUAGE_MAPPING.get(language)) is None:
        return frozenset()
    listed = stop_words.get_stop_words(name)
    if language == "tr":
        listed = [word.translate(_TURKISH_REPAIRS) for word in listed]
    # Some lists hold a few common nouns.
    return frozenset(listed) - {word.lower() for word in starter_words(language)}


def is_stop_word(spelling: str, language: str = ENGLISH) -> bool:
    return (term(spelling) if language == ENGLISH else _lower(spelling, language)) in _stop_words(language)


def could_be_tag(spelling: str, language: str = ENGLISH) -> bool:
    """Whether a word from `split` says enough to be offered as a tag."""
    long_enough = len(spelling) > 1 or is_unspaced(spelling)
    return (
        long_enough
        and len(spelling) <= MAX_TAG_CHARACTERS
        and not (spelling.isdigit() or is_stop_word(spelling, language))
    )


def vocabulary_words(text: str, language: str = ENGLISH) -> dict[str, str]:
    """The words of a text that could be tags: the spelling of each, under its terms joined."""
    return {"".join(terms(word, language)): word for word in split(text, language) if could_be_tag(word, language)}
