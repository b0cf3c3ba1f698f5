"""Numbers, times and causes in the words that people read."""

import re
from collections.abc import Sequence
from datetime import UTC, datetime

# A tag's reason is stored without a subject, such as "has 3 of the 5 examples needed". Its first word says which fits.
_SUBJECT_BEFORE = {
    "has": "It",
    "rests": "It",
    "blocked": "It was",
    "another": "It is",
    "frozen,": "It is",
    "waiting": "It is",
}


def percent(probability: float) -> str:
    """A model is never certain, so this never rounds to 0% or 100%."""
    return f"{min(max(probability, 0.01), 0.99):.0%}"


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def duration(seconds: float) -> str:
    for unit, length in (("day", 86400), ("hour", 3600), ("minute", 60)):
        if seconds >= length:
            return counted(int(seconds // length), unit)
    return counted(max(int(seconds), 1), "second")


def place(key: str) -> str:
    """Where in its file a page or a scene is, such as "Page 3" or "1:05". Empty for another image."""
    if page := re.search(r"#page=(\d+)$", key):
        return f"Page {page[1]}"
    if moment := re.search(r"#t=(\d{1,6})(\.\d+)?$", key):
        return "{}:{:02}".format(*divmod(int(moment[1]), 60))
    return ""


def value_of(tag: str, field: str | None) -> str:
    """A tag without its field's name, for where that is said already."""
    name, _, value = tag.partition(":")
    return value.strip() if field and value.strip() and name.strip().casefold() == field.casefold() else tag


def ago(moment: datetime) -> str:
    seconds = (datetime.now(UTC) - moment).total_seconds()
    return "just now" if seconds < 60 else f"{duration(seconds)} ago"


def listing(parts: Sequence[str]) -> str:
    """Join as in "a, b and c"."""
    return f"{', '.join(parts[:-1])} and {parts[-1]}" if len(parts) > 1 else "".join(parts)


def sentence(text: str) -> str:
    """Give a cause its capital and its full stop. A first word that is a file name, a key or a tag keeps its case."""
    if text.partition(" ")[0].isalpha():
        text = text[0].upper() + text[1:]
    return text if text.endswith((".", "?")) else f"{text}."


def tag_reason(reason: str) -> str:
    """The reason for a tag's state, as a whole sentence."""
    subject = _SUBJECT_BEFORE.get(reason.partition(" ")[0])
    return sentence(f"{subject} {reason}" if subject else reason)
