"""Columns that say whether a row holds at all, such as a confidence beside a tag. None is passed over in silence."""

import re
from collections.abc import Mapping

from tagrel_index.formats.tables import cells
from tagrel_index.formats.tables.headers import folded

# Under these headers, 1 says that the image has the tag, and 0 that it lacks it.
_AFFIRMING = re.compile(
    r"(tags?|labels?)?(is)?(confidence(score|level)?|conf|probability|prob|likelihood|certainty"
    r"|relevant|relevance|present|presence|correct|positive|verdict|judge?ment|truth|groundtruth)"
)
# Under these, a value may weaken the row or turn it round.
_QUALIFYING = re.compile(
    r".*(confidence|konfidenz|confiance|confianza|probabilit|score$|votes$|polarity"
    r"|negat|absent|deleted|removed|rejected|excluded).*|weight"
)
_DENIALS = frozenset({"rejected", "deleted", "removed", "absent", "negative", "incorrect", "irrelevant", "wrong"})
_IDENTIFIER = re.compile(r".*(id|index)|")


class Qualifiers:
    """Which rows of a tag table give a tag.

    `spare` has the first filled cells of each column that holds no field, and `chosen` is the user's --column relevant.
    Raises ValueError for a column that seems to matter, but whose meaning only the user knows.
    """

    def __init__(self, header: list[str], spare: Mapping[int, list[str]], chosen: int | None) -> None:
        self._header, self._chosen = header, chosen
        self._may_be_wide = sum(bool(seen) and all(map(cells.is_verdict, seen)) for seen in spare.values()) > 1
        self._affirming: list[int] = []
        self._empty_so_far: list[int] = []
        for index, seen in spare.items():
            name = folded(header[index])
            qualifies = _AFFIRMING.fullmatch(name) or _QUALIFYING.fullmatch(name)
            if not seen:
                self._empty_so_far += [index] if qualifies else []
            elif _AFFIRMING.fullmatch(name) and all(map(cells.is_verdict, seen)):
                self._affirming.append(index)
            elif qualifies or _has_denials(name, seen):
                raise self._unclear(index, next((cell for cell in seen if not cells.is_verdict(cell)), seen[0]))

    def allow(self, row: list[str]) -> bool:
        if self._chosen is not None:
            return bool(cells.verdict(row[self._chosen]))
        for index in self._empty_so_far:
            if row[index].strip():
                raise self._unclear(index, row[index])
        for index in self._affirming:
            if not cells.is_verdict(row[index]) or cells.verdict(row[index]) is None:
                raise self._unclear(index, row[index])
        return all(cells.verdict(row[index]) for index in self._affirming)

    def _unclear(self, index: int, cell: str) -> ValueError:
        title = self._header[index]
        return ValueError(
            f"the column {title!r} holds {cells.shown(cell)}, and may say that some rows are no tags. Give "
            f"--column relevant={title!r} to take only the rows where it says yes, or --column relevant= to take "
            "every row; otherwise filter the rows first"
            + ". If each column of yes and no is a tag, give --format wide"
            * self._may_be_wide
        )


def _has_denials(name: str, seen: list[str]) -> bool:
    if _IDENTIFIER.fullmatch(name):
        return False
    yes_and_no = all(map(cells.is_verdict, seen)) and {True, False} <= set(map(cells.verdict, seen))
    return yes_and_no or not _DENIALS.isdisjoint(cell.lower() for cell in seen)
