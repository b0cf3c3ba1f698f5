"""Several tags in one cell."""

import ast
import csv
import json
import re
from collections.abc import Callable, Sequence
from contextlib import suppress

from tagrel_index.formats.options import NAMED_MARKS
from tagrel_index.formats.tables.cells import shown

_BRACKETED = re.compile(r"""\s*\[\s*(?:[\[{]*["'].*|null.*)?\]\s*""", re.DOTALL)
_MARKS = (";", "|", ",", "\n", "\t", "\u3001", "\uff0c", "\uff1b")
_NAMED = NAMED_MARKS | {"none": ""}
# Image boards have tags such as ;d, ;_;, |_| and ^^; whose marks separate nothing.
_EMOTICON = re.compile(r"(?<![^\s,])(?:[;|][^\s,]{1,2}|[^\w\s,](?:_?[^\w\s,])?;)(?![^\s,])")


def without_emoticons(text: str) -> str:
    return _EMOTICON.sub("", text) if ";" in text or "|" in text else text


def splitter(sample: Sequence[str], plural: bool, repeated: bool, given: str | None) -> Callable[[str], list[str]]:
    """A function that splits a cell of this column into tags.

    The separator is `given`, or else is guessed from the `sample` of cells, from whether the header is `plural`, and
    from whether images are `repeated` on several rows. Raises ValueError if the cells can be read in two ways.
    """
    mark = _mark(sample, plural, repeated) if given is None else _NAMED.get(given, given)

    def split(cell: str) -> list[str]:
        if "[" in cell and _BRACKETED.fullmatch(cell):
            return _literal(cell)
        if plural and cell[:1] + cell[-1:] in ("{}", "[]"):  # as PostgreSQL prints an array
            return _quoted(cell[1:-1], ",")
        for separator in _MARKS if mark is None else (mark,):
            if separator and separator in (cell if given else without_emoticons(cell)):
                return _quoted(cell, separator) if '"' in cell and len(separator) == 1 else cell.split(separator)
        return [cell]

    return split


def split_at(mark: str) -> Callable[[str], list[str]]:
    """The same, where the separator is known."""
    return splitter([], plural=False, repeated=False, given=mark)


def _mark(sample: Sequence[str], plural: bool, repeated: bool) -> str | None:
    """The separator; "" when a cell is one tag; None when the first cells hold no list, though later ones may."""
    filled = [cell.strip() for cell in sample if cell.strip()]
    plain = [cell for cell in filled if not _BRACKETED.fullmatch(cell) and cell[0] + cell[-1] not in ("{}", "[]")]
    if len(plain) < len(filled) or (repeated and not plural):
        return ""
    least = 1 if plural else max(2, len(plain) // 2 + 1)
    counts = {mark: sum(mark in cell for cell in map(without_emoticons, plain)) for mark in _MARKS}
    marks = sorted((mark for mark in _MARKS if counts[mark] >= least), key=lambda mark: -counts[mark])
    rival = next((mark for mark in marks if mark in ";|"), None)
    if "," in marks and rival and marks[0] != ";":  # only semicolons are known to stand between tags that hold commas
        doubt, choices = rival, f"--list-separator '{rival}' or --list-separator ,"
    elif marks[:1] == [","] and not plural:
        doubt, choices = ",", "--list-separator , or --list-separator none"
    elif plural and not marks and not repeated and any(" " in cell for cell in plain):
        doubt, choices = " ", "--list-separator space or --list-separator none"
    else:
        return marks[0] if marks else None if plural else ""
    example = next(cell for cell in plain if doubt in cell)
    raise ValueError(f"it is unclear how many tags {shown(example)} holds; give {choices}")


def _quoted(cell: str, separator: str) -> list[str]:
    try:
        return [tag for row in csv.reader(cell.splitlines(), delimiter=separator, skipinitialspace=True) for tag in row]
    except (csv.Error, ValueError):  # a line break cannot be a delimiter
        return cell.split(separator)


def _literal(cell: str) -> list[str]:
    """A list as JSON or pandas writes it."""
    for parse in (json.loads, ast.literal_eval):
        with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            items = parse(cell.strip())
            if all(isinstance(item, str | int | None) for item in items):
                return [str(item) for item in items if item is not None]
    raise ValueError(f"{shown(cell)} is not a flat list of tags")
