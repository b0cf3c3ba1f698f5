"""The starter vocabulary: everyday subjects that are learned by name while a collection has few tags of its own."""

from functools import cache
from importlib.resources import files


def _lines(name: str) -> list[str]:
    text = files("tagrel_index").joinpath(name).read_text(encoding="utf-8")
    return [line for line in text.splitlines() if not line.startswith("#")]


@cache
def translations() -> dict[str, dict[str, str]]:
    """For each language but English, its words and the English word of each. A language model translated them."""
    (_, *languages), *rows = (line.split("|") for line in _lines("starter_translations.txt"))
    return {language: {row[place]: row[0] for row in rows} for place, language in enumerate(languages, 1)}


def starter_words(language: str) -> dict[str, str]:
    """Each word, with the English that is read in its place. A language with no translation gets the English words.

    Every image-text model reads English, and the English tells which sense of the word is meant.
    """
    return translations().get(language) or {word: word for word in _lines("starter_tags.txt")}
