"""Tags that are probably one tag: its forms and spellings, and its translations."""

import unicodedata
from collections import defaultdict
from collections.abc import Iterator, Mapping
from functools import cache
from typing import NamedTuple

from tagrel_index.evidence.fields import field_and_value
from tagrel_index.evidence.starters import starter_words, translations
from tagrel_index.evidence.words import ENGLISH, terms

# The translated starter words that are also English words of another meaning: a hut is no German hat.
_FALSE_FRIENDS = """ampoule bagger bar barrage berg bier biscuit blitz bureau burg canard cargo cartel cerise chaise
    chat chemise chenille clavier collar collier crayon cuisine dauphin escalade escargot faro flamenco flaming football
    helm herd hut jersey journal kind labor lac lama lecture lit lunettes lustre main mar margarita marguerite masque
    medusa mesa mono most motor mousse neon noria notes pain pan paragon parasol parking partition paw pies plume
    prairie pueblo pull rad raisin robe roue rower rue sad salon see singe ski snowboard sombrero strand stricken surf
    tee timbre tor tort tour tricot vague vaqueros verger"""


class ProposedAlias(NamedTuple):
    alias: str
    tag: str
    reason: str
    """"spelling" or "translation"."""


def likely_aliases(examples: Mapping[str, int], language: str = ENGLISH) -> list[ProposedAlias]:
    """Given each tag's number of examples: the rarer of two likely synonyms, as an alias of the commoner.

    >>> [tuple(found) for found in likely_aliases({"dog": 9, "dogs": 2, "Hund": 1, "cat": 4})]
    [('dogs', 'dog', 'spelling'), ('Hund', 'dog', 'translation')]
    """
    commonest: dict[tuple[str, str | None, str], str] = {}
    proposed: dict[str, ProposedAlias] = {}
    for tag in sorted(examples, key=lambda tag: (-examples[tag], len(tag), tag)):
        field, value = field_and_value(tag.casefold())
        for reason, meaning in _meanings(value, language):
            first = commonest.setdefault((reason, field, meaning), tag)
            if first != tag and examples[first] and tag not in proposed:
                target = proposed[first].tag if first in proposed else first
                proposed[tag] = ProposedAlias(tag, target, reason)
    return list(proposed.values())


def _meanings(value: str, language: str) -> Iterator[tuple[str, str]]:
    if not all(letter.isalnum() or letter in " -_'" or unicodedata.combining(letter) for letter in value):
        return  # c++ is not c
    usual = dict.fromkeys([language, ENGLISH])
    for known in usual:
        yield "spelling", f"{known} {_plain(terms(value, known))}"
    # A word of the collection's own language means what it means there: an English boot is no German boat.
    own = (_by_terms(known).get(terms(value, known)) for known in usual)
    for english in next(([found] for found in own if found), _foreign().get(value, [])):
        yield "translation", english


def _plain(found: tuple[str, ...]) -> str:
    """Without spaces or the accents of Latin letters. Digits stay apart: "1 23" is not "12 3"."""
    joined = "".join(f" {term} " if term.isdigit() else term for term in found)
    bases = (unicodedata.normalize("NFD", letter)[0] for letter in joined)
    return "".join(base if base.isascii() else letter for base, letter in zip(bases, joined, strict=True))


@cache
def _by_terms(language: str) -> dict[tuple[str, ...], str]:
    return {terms(word, language): english for word, english in starter_words(language).items()}


@cache
def _foreign() -> Mapping[str, list[str]]:
    """The English of each translated word, as it is spelled. Stems of seven languages would match by accident."""
    found = defaultdict(list)
    for words in translations().values():
        for word, english in words.items():
            found[word.casefold()].append(english)
    false_friends = set(_FALSE_FRIENDS.split())
    return {word: english for word, english in found.items() if word not in false_friends}
