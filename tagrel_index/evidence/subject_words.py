"""Which words of a title could name what a picture shows."""

import re

from tagrel_index.evidence.words import ENGLISH, term, vocabulary_words

# A query can do with a short list of stop words, but a title is a sentence. The published English lists are of no use
# here, since they hold such subjects as "fire", "face" and "ring". Other languages' lists are in use already.
_ENGLISH_GRAMMAR = """about above across after against all along also among another any around before behind being
    below beneath beside between beyond both but called can could did do does down during each etc every formerly had
    has have he her here his if including inside near no not now off other out outside over perhaps possibly probably
    she so some than their them then there these they those through towards toward under up upon very we were when which
    while why will within would you one two three four five six seven eight nine ten first second third several various
    left right north south east west upstream downstream distant distance looking seen showing shown"""
# These speak of the record or of the picture as an object, and not of its subject.
_ENGLISH_CATALOGUING = """title titled untitled known unknown unidentified undated view study sketch detail version
    copy part series scene verso recto inscribed inscription engraved published printed attributed circa foreground
    background photograph illustration st mr mrs ms dr"""
# What cataloguers write for a missing title, in the languages that most often stand beside another.
_PLACEHOLDERS = "ohne titel unbekannt sans titre inconnu sin título desconocido senza titolo zonder onbekend"
_ROMAN_NUMERAL = re.compile(r"x{0,3}(ix|iv|v?i{0,3})")
_NUMBERING = re.compile(r"(img|dsc[nf]?|scan)\d*|\d+(st|nd|rd|th)")

_IN_ENGLISH = frozenset(map(term, f"{_ENGLISH_GRAMMAR} {_ENGLISH_CATALOGUING}".split()))


def subject_words(title: str, language: str = ENGLISH) -> dict[str, str]:
    """Those of its `vocabulary_words` that may. A tag that people chose is found in titles whatever this says.

    >>> list(subject_words("Distant View of Two Castles, II [title not known]").values())
    ['castles']
    """
    return {key: word for key, word in vocabulary_words(title, language).items() if _may_name(word, language)}


def _may_name(word: str, language: str) -> bool:
    if word in _PLACEHOLDERS.split() or _ROMAN_NUMERAL.fullmatch(word) or _NUMBERING.fullmatch(word):
        return False
    return language != ENGLISH or term(word) not in _IN_ENGLISH
