"""Turning a cell's text into a checked value. A function raises ValueError with the cause; the caller adds the row."""

import html
import re
import unicodedata
import warnings
from collections.abc import Iterable
from contextlib import suppress
from datetime import UTC, datetime
from decimal import Decimal

from dateutil import parser as dates

from tagrel_index.formats.tables.output import FORMULA
from tagrel_index.limits import MAX_CAPTION_CHARACTERS, MAX_KEY_BYTES, MAX_QUERY_CHARACTERS, MAX_TAG_CHARACTERS

MAX_COUNT = 2**31 - 1  # PostgreSQL's integer
_YEARS = range(1800, 9000)  # tagrel.judgments takes no others

# Only what PostgreSQL cannot store is refused, so that anything that was exported can be imported again.
_UNSTORABLE = re.compile(r"[\x00\ud800-\udfff]")
_INVISIBLE = "\ufeff\u200b\u200e\u200f\u2060"
_SCIENTIFIC = re.compile(r"-?\d+([.,]\d+)?e[+-]?\d{1,2}", re.IGNORECASE)
_WHOLE = re.compile(
    r"(?P<whole>-?\d+|-?[1-9]\d{0,2}(?P<group>[., '\u2019_])(?:\d{2,3}(?P=group))*\d{3})(?:(?!(?P=group))[.,]0*)?"
)
_GROUPED = re.compile(r"[1-9]\d{0,2}([,'\u2019\u00a0\u202f]\d{3})+")  # no full stop, since 100.200 may be a code
_GRADE = re.compile(r"^'?\+?(-?\d{1,9})(?:[.,]0*)?(?:e[+-]?0+)?$")
_YES = "true t yes y x relevant positive correct ja j wahr waar oui vrai si sí sì sim verdadero vero 是 ✓ ✔"
_NO = "false f no n irrelevant negative incorrect wrong nein nee falsch onwaar non faux não falso 否 ✗ ✘"
_VERDICTS: dict[str, bool | None] = {
    **dict.fromkeys(["1", *_YES.split()], True),
    **dict.fromkeys(["0", "-1", "not relevant", *_NO.split()], False),
    **dict.fromkeys(["", "?", "-", "na", "n/a", "#n/a", "nan", "null", "\\n", "unknown"]),
}


def shown(cell: object) -> str:
    """A value for a message: quoted, escaped and short."""
    return repr(cell[:60] + "..." if isinstance(cell, str) and len(cell) > 60 else cell)


def text(cell: str, what: str, limit: int) -> str:
    """The cell trimmed and in Unicode's composed form, without the ' or ="..." that protects text in a spreadsheet."""
    cell = cell.strip()
    if not (cell.isascii() and cell.isprintable()):
        if found := _UNSTORABLE.search(cell):
            if found[0] >= "\ud800":
                raise ValueError(
                    f"the {what} {shown(cell)} is not valid text; name the file's encoding with --encoding"
                )
            raise ValueError(f"the {what} {shown(cell)} holds a NUL character")
        cell = unicodedata.normalize("NFC", cell.strip(_INVISIBLE).strip())
    if cell[:1] in "'=":
        if cell[:1] == "'" and FORMULA.match(cell):
            cell = cell[1:].strip()
        elif cell.startswith('="') and cell.endswith('"') and cell.count('"') == 2:
            cell = cell[2:-1]
    if len(cell) > limit:
        raise ValueError(f"the {what} {shown(cell)} has {len(cell):,} characters; the limit is {limit:,}")
    return cell


def without_entities(cell: str) -> str:
    """`&amp;` is an ampersand. A browser also reads the `&reg` of `rock&reggae` as an entity, and this does not."""
    return re.sub(r"&#?\w+;", lambda entity: html.unescape(entity[0]), cell)


def image(cell: str, what: str = "image") -> str:
    key = text(cell, what, MAX_KEY_BYTES)
    if not key:
        raise ValueError(f"the {what} is missing")
    if key.startswith('["'):
        raise ValueError(f"the {what} {shown(key)} is a list; give one record for each {what}")
    if not key.isascii() and len(key.encode()) > MAX_KEY_BYTES:
        raise ValueError(f"the {what} {shown(key)} has {len(key.encode()):,} bytes; the limit is {MAX_KEY_BYTES:,}")
    return key


def tag(cell: str) -> str:
    return " ".join(text(cell, "tag", MAX_TAG_CHARACTERS).split())


def query(cell: str) -> str:
    return " ".join(text(cell, "query", MAX_QUERY_CHARACTERS).split())


def caption(cell: str) -> str:
    return " ".join(text(cell, "caption", MAX_CAPTION_CHARACTERS).split())


def engine(cell: str) -> str:
    return text(cell, "engine", MAX_TAG_CHARACTERS).lower() or "unknown"


def owner(cell: str) -> str | None:
    return text(cell, "owner", MAX_QUERY_CHARACTERS) or None


def item(cell: str) -> str:
    return text(cell, "item", MAX_QUERY_CHARACTERS)


def whole_id(written: str) -> str:
    """pandas writes a column of numbers that has gaps as fractions.

    >>> whole_id("78.0"), whole_id("1978.10")
    ('78', '1978.10')
    """
    return re.sub(r"^(\d+)\.0+$", r"\1", written)


def are_fractions(ids: Iterable[str]) -> bool:
    """Whether a whole column was written so. Among other ids, `250.0` may be a code that differs from `250`."""
    return all(whole_id(written) != written for written in ids)


def ungrouped(written: str) -> str:
    """A spreadsheet saves a number as it shows it.

    >>> ungrouped("1,200"), ungrouped("1,20")
    ('1200', '1,20')
    """
    return re.sub(r"\D", "", written) if _GROUPED.fullmatch(written) else written


def may_group_digits(ids: Iterable[str]) -> bool:
    """Whether `1,200` may be one number in this column. A cell such as `1300` or `5,7` shows that it is a list."""
    return not any(re.search(r"^\d{4,}$|\d,\d", written) for written in ids if not _GROUPED.fullmatch(written))


def reviewer(cell: str) -> str | None:
    return text(cell, "reviewer", MAX_TAG_CHARACTERS) or None


def moment(cell: str) -> str | None:
    """A date or a time in ISO form. One with no zone is this machine's."""
    if not (written := text(cell, "time", MAX_TAG_CHARACTERS)):
        return None
    try:
        found = _moment(written).astimezone(UTC)
        if found.year not in _YEARS:
            raise ValueError(written)
        return found.isoformat()
    except (ValueError, OverflowError, dates.UnknownTimezoneWarning):
        raise ValueError(
            f"the time {shown(written)} is no date, or could be two; write it as 2026-03-14 09:30, "
            "or give --column judged_at= to do without times"
        ) from None


def _moment(written: str) -> datetime:
    if re.fullmatch(r"\d{10}(\.\d+)?|\d{13}", written):  # seconds or milliseconds since 1970
        return datetime.fromtimestamp(float(f"{written[:10]}.{written[10:].lstrip('.')}"), UTC)
    with suppress(ValueError):
        return datetime.fromisoformat(written)
    # It is read twice, with other assumptions. The two differ if a part is missing, or if day and month can swap.
    year_first, dotted = bool(re.match(r"\d{4}\D", written)), bool(re.match(r"\d\d?\.\d", written))
    with warnings.catch_warnings(action="error"):
        one: datetime = dates.parse(written, default=datetime(2000, 1, 1), dayfirst=dotted)
        other = dates.parse(written, default=datetime(2004, 3, 3), dayfirst=not year_first)
    if one != other:
        raise ValueError(written)
    return one


def is_verdict(cell: str) -> bool:
    return _GRADE.sub(r"\1", _plain(cell)) in _VERDICTS


def whole_number(cell: str, what: str, least: int, decimal: str | None = None, usual: str = ".") -> int:
    """A count as people write it: `1200`, `1,200`, `1.200,00`, `1 200`, `3.0` or `1.2E+03`.

    A count is a whole number, so `1.200` cannot mean 1.2. Only a form like `1.000` has two readings. It is refused if
    its mark is the `usual` decimal mark for this kind of file, unless the user has given the `decimal` mark.
    """
    number = int(cell) if cell.isdecimal() and len(cell) < 20 else _spelled(cell, what, decimal, usual)
    if number < least:
        raise ValueError(f"the {what} is {number}; it must be at least {least}")
    if number > MAX_COUNT:
        raise ValueError(f"the {what} is {number:,}; the limit is {MAX_COUNT:,}")
    return number


def verdict(cell: str) -> bool | None:
    """Yes, no, or None for a pair that nobody judged. A number above 0 is a yes."""
    word = _plain(cell)
    if word in _VERDICTS:
        return _VERDICTS[word]
    if grade := _GRADE.match(word):
        return int(grade[1]) > 0
    raise ValueError(f"the judgment {shown(cell)} is neither yes nor no; write 1 or 0")


def _plain(cell: str) -> str:
    """In small letters, with ordinary digits and an ordinary minus."""
    word = cell.strip().lower()
    return word if word.isascii() else unicodedata.normalize("NFKC", word).replace("\u2212", "-")


def _spelled(cell: str, what: str, decimal: str | None, usual: str) -> int:
    digits = unicodedata.normalize("NFKC", text(cell, what, 60)).replace("\u2212", "-").lstrip("'+")
    if not digits:
        raise ValueError(f"the {what} is missing")
    if _SCIENTIFIC.fullmatch(digits):
        number = Decimal(digits.replace(",", "."))
        if number == int(number):
            return int(number)
    elif short := re.fullmatch(r"(-?[1-9]\d{0,2})([.,])000", digits):
        if decimal is None and short[2] == usual:
            raise ValueError(
                f"the {what} {shown(digits)} may be {short[1]} or {short[1]}000; "
                "give the file's decimal mark with --decimal . or --decimal ,"
            )
        return int(short[1]) * (1 if short[2] == decimal else 1000)
    elif (found := _WHOLE.fullmatch(digits)) and (decimal is None or found["group"] != decimal):
        return int(found["whole"].replace(found["group"] or " ", ""))
    raise ValueError(f"the {what} {shown(cell)} is not a whole number")
