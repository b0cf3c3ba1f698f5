"""CSV, TSV and their relatives as tables."""

import csv
import re
from collections.abc import Iterable, Iterator
from itertools import chain, islice

from tagrel_index.errors import InputError
from tagrel_index.formats.options import NAMED_MARKS, ReadOptions
from tagrel_index.formats.tables.layout import SAMPLE_ROWS, Row, Table
from tagrel_index.formats.text import MAX_LINE_CHARACTERS

_ALIGNED = re.compile(r" *[^\s,;|]+( +[+-]?[01](\.0)?){2,}\s*")  # a row of an attribute list: `a.jpg -1  1`
# Text that was pasted from Markdown brings its code fences, and the rule below a table's header.
_MARKDOWN = re.compile(r"\s*+(``` ?[\w-]*+[\s,;|]*+|\|?( *+:?-{3,}+:? *+\|)++[\s:-]*+)")


def delimited_tables(name: str, lines: Iterator[str], options: ReadOptions) -> list[Table]:
    """One table for each likely separator. They share one stream, so only one of them may be read past its sample."""
    given = options.separator or ("tab" if options.format == "tsv" else None)
    separators = [NAMED_MARKS.get(given, given)] if given else ["\t", ";", ",", "|"]
    if len(separators[0]) != 1 or separators[0] in '"\r\n':
        raise InputError(f"--separator {given}: give one character, or tab or space")
    head, tables, size = [], [], 0
    for line in islice(lines, SAMPLE_ROWS):
        head.append(line)
        if (size := size + len(line)) > MAX_LINE_CHARACTERS:
            break
    if not given and any(map(_ALIGNED.fullmatch, head)):
        separators.append(" ")
    for separator in separators:
        is_padded = not options.verbatim or f"{separator} " in "".join(head[:1])
        # The sample only serves to choose the layout, so errors in it are ignored. The rows are parsed again, with
        # checks.
        sample = list(_rows(name, head, separator, is_padded, False))
        rows = _rows(name, chain(head, lines), separator, is_padded, True)
        tables.append(Table(name, sample, rows, separator=separator))
    return tables


def _rows(name: str, lines: Iterable[str], separator: str, is_padded: bool, checked: bool) -> Iterator[Row]:
    taken: list[str] = []

    def remembered() -> Iterator[str]:
        for line in lines:
            taken.append(line)
            yield line
        # A quote that is left open on the last line then seems to span two lines, and gets checked too.
        taken.append("")

    number = 1
    try:
        for row in csv.reader(remembered(), delimiter=separator, skipinitialspace=is_padded):
            if len(taken) > 1 and checked:
                # A lenient reader lets a stray quote swallow the rows below it, and says nothing.
                list(csv.reader(taken, delimiter=separator, skipinitialspace=is_padded, strict=True))
            yield number, [] if _MARKDOWN.fullmatch(taken[0]) else row
            taken.clear()
            number += 1
    except csv.Error as error:
        if checked:
            cause = "a quote opens and never closes, or a cell is far too long"
            raise InputError(f"{name}, row {number}: {cause} ({error})") from None
