"""XMP's keyword lists, and making keywords of what programs have put in them."""

import re
from collections.abc import Collection, Iterable

from tagrel_index.formats.companions import IMAGE_SUFFIXES
from tagrel_index.formats.options import NAMED_MARKS
from tagrel_index.formats.xmp.document import Packet, same
from tagrel_index.limits import MAX_TAG_CHARACTERS

Keyword = tuple[str, ...]
"""A keyword with the steps above it, broadest first: ("animal", "bird", "falcon"). A flat one has a single step."""

FLAT, LIGHTROOM, DIGIKAM, WINDOWS = (
    "dc:subject",
    "lr:hierarchicalSubject",
    "digiKam:TagsList",
    "MicrosoftPhoto:LastKeywordXMP",
)
# What stands between the steps in each list. Some editors put whole paths in the flat one.
SEPARATORS = {FLAT: "|", LIGHTROOM: "|", DIGIKAM: "/", WINDOWS: "/"}

_NOTE_ROOTS = ("darktable", "_digikam_internal_tags_")  # the editors' notes to themselves: darktable|format|jpg
_NOTE_WORDS = frozenset({"darktable", "format", "exported", "changed", "printed", *(s[1:] for s in IMAGE_SUFFIXES)})
_SURE_JOINERS = re.compile(r"[;\n\r\t\uff1b]")
_COMMA = re.compile(r"(?<!\d),|,(?!\d{3}\b)|[\u3001\uff0c]")  # but not the one in 1,000
_LOST_LETTERS = re.compile(r"\?[?\w]|^\W*\?\W*$")  # a question mark that ends no question


def identity(keyword: Keyword) -> Keyword:
    return tuple(map(same, keyword))


def steps_of(keywords: Iterable[Keyword]) -> set[str]:
    return {same(step) for keyword in keywords for step in keyword}


def unique(keywords: Iterable[str]) -> list[str]:
    first: dict[str, str] = {}
    for keyword in keywords:
        first.setdefault(same(keyword), keyword.strip())
    return [keyword for keyword in first.values() if keyword]


def parse(entry: str, name: str, known: Collection[str] = ()) -> Keyword:
    """An entry of the named list. A slash stays inside a step that is `known` from another list, such as `AC/DC`."""
    separator, steps = SEPARATORS[name], []
    parts = entry.split(separator)
    while parts:
        longer = range(min(len(parts), 8), 1, -1) if separator == "/" else ()
        taken = next((count for count in longer if same("/".join(parts[-count:])) in known), 1)
        steps.append(separator.join(parts[-taken:]).strip())
        del parts[-taken:]
    return tuple(filter(None, reversed(steps)))


def listed(packet: Packet) -> dict[str, list[Keyword]]:
    """The entries of each list, as they are."""
    lists: dict[str, list[Keyword]] = {}
    known: set[str] = set()
    for name in SEPARATORS:
        lists[name] = [keyword for entry in packet.get(name) if (keyword := parse(entry, name, known))]
        known |= steps_of(lists[name])
    return lists


def tidied(lists: Iterable[list[Keyword]], separator: str | None) -> list[Keyword]:
    """The keywords of one file's lists, with joined ones split, and without editors' notes or lost letters."""
    lists = list(lists)
    known = steps_of(keyword for keywords in lists for keyword in keywords)
    found: list[Keyword] = []
    for keywords in lists:
        for *parents, last in keywords:
            parts = [last] if parents else split(last, separator, known, alone=len(keywords) == 1)
            found += [(*parents, part) for part in parts]
    readable = [keyword for keyword in _without_notes(found) if not _has_lost_letters(keyword[-1], known)]
    return [tuple(step for step in keyword if not _has_lost_letters(step, known)) for keyword in readable]


def split(text: str, separator: str | None, known: Collection[str] = (), alone: bool = True) -> list[str]:
    """The keywords that a program has joined into one entry. `separator` is --list-separator."""
    if separator == "none":
        parts = [text]
    elif separator:
        parts = text.split(NAMED_MARKS.get(separator, separator))
    else:
        pieces = _SURE_JOINERS.split(text)
        parts = [part for piece in pieces for part in at_commas(piece, known, alone and len(pieces) == 1)]
    return [part.strip() for part in parts if part.strip()]


def at_commas(text: str, known: Collection[str], alone: bool) -> list[str]:
    """Split at commas only if something shows that the entry is a list, since `Paris, France` is one keyword."""
    parts = [part.strip() for part in _COMMA.split(text) if part.strip()]
    repeats_others = all(same(part) in known for part in parts)
    unspaced = any(text[comma.end() : comma.end() + 1].strip() for comma in _COMMA.finditer(text))
    like_a_name = len(parts) == 2 and all(part[0].isupper() or part[0].isdigit() for part in parts)
    too_long = len(parts) > 3 or len(text) > MAX_TAG_CHARACTERS
    return parts if repeats_others or unspaced or too_long or (alone and not like_a_name) else [text]


def _without_notes(keywords: list[Keyword]) -> list[Keyword]:
    """Drop the editors' notes to themselves, such as darktable|format|jpg.

    darktable also lists each step of a note as a flat keyword, and an exported file may have only those.
    """
    notes = [keyword for keyword in keywords if len(keyword) > 1 and same(keyword[0]) in _NOTE_ROOTS]
    others = [keyword for keyword in keywords if keyword not in notes]
    flat = {same(keyword[0]) for keyword in others if len(keyword) == 1}
    if "darktable" not in flat:
        return others
    noted = steps_of(notes) or (_NOTE_WORDS if flat & {"format", "exported", "changed"} else set())
    return [keyword for keyword in others if len(keyword) > 1 or same(keyword[0]) not in noted]


def _has_lost_letters(text: str, known: Collection[str]) -> bool:
    """Whether a program wrote question marks for letters that its code page lacked: `?????`, or `?eka` for `řeka`."""
    if "?" not in text:
        return False
    original = re.compile(re.escape(same(text)).replace(r"\?", r"[^\x00-\x7f]"))
    return bool(_LOST_LETTERS.search(text)) or any(map(original.fullmatch, known))
