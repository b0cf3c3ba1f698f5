"""Writing a sheet so that a spreadsheet takes every cell for text, and runs none as a formula."""

import codecs
import csv
import re
from collections.abc import Iterable, Sequence
from typing import IO

from tagrel_index.errors import InputError
from tagrel_index.formats.tables.output import FORMULA

# What a workbook can hold.
MOST_ROWS = 1_048_576
MOST_COLUMNS = 16_384
LONGEST_CELL = 32_767

_HARMLESS = re.compile(r"'.*|[-+]?[\d.,]*", re.DOTALL)  # protected already, or a number, or a lone dash
# XML cannot hold these characters, so a workbook spells them as _x000B_. Text that looks like that is escaped too.
_TO_ESCAPE = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]|_(?=x[0-9A-Fa-f]{4}_)")


def write_csv(rows: Iterable[Sequence[str]], stream: IO[bytes], separator: str, has_bom: bool) -> None:
    """A cell that would run as a formula gets an apostrophe before it, and no other is changed."""
    writer = csv.writer(codecs.getwriter("utf-8-sig" if has_bom else "utf-8")(stream), delimiter=separator)
    for row in rows:
        writer.writerow(f"'{cell}" if FORMULA.match(cell) and not _HARMLESS.fullmatch(cell) else cell for cell in row)


def write_xlsx(rows: Iterable[Sequence[str]], stream: IO[bytes]) -> None:
    from openpyxl import Workbook  # it is slow to load
    from openpyxl.cell import Cell, WriteOnlyCell

    book = Workbook(write_only=True)
    sheet = book.create_sheet("Catalogue")

    def as_text(number: int, text: str) -> Cell:
        text = _TO_ESCAPE.sub(lambda found: f"_x{ord(found[0]):04X}_", text)
        if len(text) > LONGEST_CELL:
            raise InputError(f"row {number} has a cell of over {LONGEST_CELL:,} characters, which only CSV can hold")
        cell = WriteOnlyCell(sheet, text)
        cell.data_type, cell.number_format = "s", "@"
        return cell

    try:
        for number, row in enumerate(rows, 1):
            if number > MOST_ROWS or len(row) > MOST_COLUMNS:
                raise InputError(f"a workbook holds {MOST_ROWS:,} rows of {MOST_COLUMNS:,} columns; export CSV")
            sheet.append([as_text(number, text) if text else None for text in row])
    except InputError:
        sheet.close()
        raise
    book.save(stream)


def joined(parts: Sequence[str], mark: str) -> str:
    """Several terms in one cell. One that holds the mark itself is quoted, as the readers expect."""
    return mark.join('"{}"'.format(part.replace('"', '""')) if mark in part else part for part in parts)
