"""Finding tags in a query or a caption. The longest match wins: "navy blue" is not "blue"."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from itertools import pairwise
from typing import Generic, NamedTuple, TypeVar

from tagrel_index.evidence.fields import field_and_value
from tagrel_index.evidence.subject_words import subject_words
from tagrel_index.evidence.words import ENGLISH, Word, is_stop_word, is_unspaced, term, terms, words

Key = TypeVar("Key", bound=Hashable)
Terms = tuple[str, ...]


def tag_terms(tag: str, language: str = ENGLISH) -> Terms:
    """What a text must hold to mention the tag. For `colour:blue` that is "blue"."""
    field, value = field_and_value(tag)
    # A letter or a number, as in `size:m` and `rating:5`, means nothing without its field.
    alone = field is not None and not value.isdigit() and (len(value) > 1 or is_unspaced(value))
    return terms(value if alone else tag, language)


def forms(tag: str, language: str = ENGLISH) -> list[Terms]:
    """The tag's terms and, for a tag of two words, the two written as one."""
    parts = words(field_and_value(tag)[1], language)
    joined = _compound(parts[0], parts[1], language) if len(parts) == 2 else None
    return [form for form in (tag_terms(tag, language), (joined,) if joined else ()) if form]


def searchable_terms(text: str, language: str = ENGLISH) -> list[str]:
    """A text that mentions a tag has all the terms of one of its `forms` among these."""
    found = words(text, language)
    compounds = (_compound(first, second, language) for first, second in pairwise(found))
    return list(dict.fromkeys([*(word.term for word in found), *filter(None, compounds)]))


def _compound(first: Word, second: Word, language: str) -> str | None:
    """The term of two words written as one. "A corn" is no acorn."""
    if any(is_unspaced(word.spelling[0]) or is_stop_word(word.spelling, language) for word in (first, second)):
        return None
    return term(first.spelling + second.spelling, language)


class _Match(NamedTuple):
    start: int
    end: int
    place: int
    """Of the tag, in the list that was given."""
    field: str | None

    def hides(self, other: "_Match") -> bool:
        """A value of one field leaves the others their words: "sports shoes" is a type, and "sports" a use."""
        apart = None not in (self.field, other.field) and self.field != other.field
        inside = self.start <= other.start and other.end <= self.end
        return inside and self.end - self.start > other.end - other.start and not apart


class Phrases(Generic[Key]):
    """A vocabulary to look for. Several spellings may share a key, as a tag and its aliases do.

    >>> Phrases([(tag, tag) for tag in ("blue", "navy blue", "shirt", "Tshirts")]).find("Navy Blue T-shirt")
    ['navy blue', 'Tshirts']
    """

    def __init__(self, tags: Iterable[tuple[Key, str]], language: str = ENGLISH) -> None:
        self._language = language
        self._keys: list[Key] = []
        self._spellings: list[list[str]] = []
        self._tags: defaultdict[Terms, list[tuple[int, str | None]]] = defaultdict(list)
        self._lengths: defaultdict[str, set[int]] = defaultdict(set)  # of the forms that start with each term
        for place, (key, tag) in enumerate(tags):
            self._keys.append(key)
            field, value = field_and_value(tag)
            self._spellings.append([word.spelling.casefold() for word in words(value, language)])
            for form in forms(tag, language):
                self._tags[form].append((place, field and field.casefold()))
                self._lengths[form[0]].add(len(form))

    def find(self, text: str, exact: bool = False) -> list[Key]:
        """The tags that the text mentions or, when `exact`, that it is. Each comes once."""
        found = words(text, self._language)
        matches = [match for match in self._matches(found) if not exact or match.end - match.start == len(found)]
        # Only a match of several words can hide another, and a long text has many matches of one.
        longer = [match for match in matches if match.end - match.start > 1]
        kept = [match for match in matches if not any(other.hides(match) for other in longer)]
        if self._language != ENGLISH:
            kept = self._closest(kept, found)
        return list(dict.fromkeys(self._keys[match.place] for match in kept))

    def unknown_words(self, text: str) -> dict[str, str]:
        """Those of the text's `subject_words` that are no part of a tag which it mentions."""
        found = words(text, self._language)
        taken = {word.term for match in self._matches(found) for word in found[match.start : match.end]}
        candidates = subject_words(text, self._language)
        return {key: word for key, word in candidates.items() if taken.isdisjoint(terms(word, self._language))}

    def _closest(self, matches: list[_Match], found: Sequence[Word]) -> list[_Match]:
        """A stemmer gives "Küche" and "Kuchen" one term. So words spelled just as a tag mean that tag alone."""
        spelled = [word.spelling.casefold() for word in found]
        literal = [m for m in matches if self._spellings[m.place] == spelled[m.start : m.end]]
        settled = {(match.start, match.end) for match in literal}
        return literal + [match for match in matches if (match.start, match.end) not in settled]

    def _matches(self, found: Sequence[Word]) -> Iterator[_Match]:
        own = tuple(word.term for word in found)
        for start, first in enumerate(own):
            spans = [(own[start : start + n], start + n) for n in self._lengths.get(first, ()) if start + n <= len(own)]
            if start + 1 < len(own) and (joined := _compound(found[start], found[start + 1], self._language)):
                spans.append(((joined,), start + 2))
            for form, end in spans:
                yield from (_Match(start, end, *tag) for tag in self._tags.get(form, ()))
