"""Reading the search box: which of its words are tags or file names, which exclude, and which are a phrase or words."""

import re
from dataclasses import dataclass, field

from sqlalchemy import Connection

from tagrel_index.features.sets import feature_set
from tagrel_index.formats.image_names import FILE_NAME
from tagrel_index.limits import MAX_TAG_CHARACTERS
from tagrel_index.store.catalogue import items
from tagrel_index.store.inputs import feature_sets
from tagrel_index.store.search import near_names
from tagrel_index.store.search.searches import Query, find, unsearchable
from tagrel_index.web.backend import Backend

BETWEEN_PHRASES = ", "
"""A search has one text. Several phrases are joined by this, and read as one description."""
_BETWEEN_PARTS = re.compile(r",|\s(?=-\S)")
_WORDS_FOLLOW = re.compile(r"(?:^|[\s,])words:", re.IGNORECASE)

_NUMBERED = re.compile(r"(?!\d+s$)\S*\d{3}\S*")  # IMG_0412 or T13831, and not 1970s
# Short words are often one letter apart, as cart and card are. Long ones seldom are, unless one is a slip.
SHORTEST_SLIP, LIKENESS_OF_A_SLIP = 6, 0.83


@dataclass
class Typed:
    tags: list[str] = field(default_factory=list)
    excluded: list[str] = field(default_factory=list)
    phrase: str = ""
    words: str = ""
    where: list[str] = field(default_factory=list)


def phrases_in(text: str | None) -> list[str]:
    return [phrase for phrase in (text or "").split(BETWEEN_PHRASES) if phrase]


def is_like_a_file_name(word: str) -> bool:
    return bool(FILE_NAME.search(word) or _NUMBERED.fullmatch(word))


def read_typed(backend: Backend, db: Connection, typed: str) -> Typed:
    """Commas separate, a leading minus excludes, and quotes make a phrase. A known tag is taken as it stands.

    A mistyped name is taken as a name, so that the page can say so. As a phrase it would find unrelated pictures.
    Without a text model, what is no tag is sought in the images' texts. All that follows `words:` is.
    """
    whole, *words = (piece.strip() for piece in _WORDS_FOLLOW.split(typed, maxsplit=1))
    read = _read_tags_and_phrases(backend, db, whole) if whole else Typed()
    read.words = " ".join(filter(None, [read.words, *words]))
    return read


def _read_tags_and_phrases(backend: Backend, db: Connection, whole: str) -> Typed:
    parts = [part.strip() for part in _BETWEEN_PARTS.split(whole) if part.strip()]
    asked = [whole, *parts, *whole.replace(",", " ").split()]
    known = set(asked).difference(unsearchable(db, asked))
    conditions = [part for part in parts if items.is_condition(db, part)]
    if whole in known:
        return Typed(tags=[whole])
    if conditions and conditions == parts[:1]:  # a value may hold commas, as in `Artist=Blake, William`
        return Typed(where=[whole])
    read, others = Typed(), []
    for part in parts:
        if part in known:
            read.tags.append(part)
        elif part in conditions:
            read.where.append(part)
        elif part.startswith("-") and part[1:].strip():
            read.excluded.append(part[1:].strip())
        else:
            others.append(part)
    if others and reads_phrases(backend, db):
        phrases = [part for part in others if not _is_meant_as_a_name(db, part)]
        read.phrase = BETWEEN_PHRASES.join(part.strip('"') for part in phrases)
        others = [part for part in others if part not in phrases]
    for part in others:
        if known >= set(part.split()):
            read.tags += part.split()
        elif find(db, Query(words=part), limit=1):
            read.words = f"{read.words} {part}".strip()
        else:
            read.tags.append(part)
    return read


def _is_meant_as_a_name(db: Connection, part: str) -> bool:
    if part.startswith('"') or len(part) > MAX_TAG_CHARACTERS:
        return False
    if is_like_a_file_name(part):
        return True
    if len(part) < SHORTEST_SLIP:
        return False
    # A word that is just a field's value is spelled rightly, and the page offers that tag above the pictures.
    likeness = max(near_names.tags(db, part, 1).values(), default=0)
    return LIKENESS_OF_A_SLIP <= likeness < 1


def reads_phrases(backend: Backend, db: Connection) -> bool:
    stored, settings = feature_sets.active(db), backend.settings
    if stored is None or stored.from_user:
        return False
    return feature_set(stored.name, settings.model_folder, settings.cache).has_names
