"""The sheets of an Excel workbook as tables."""

import re
import shutil
import tempfile
import warnings
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime, time
from typing import Any

import openpyxl
from openpyxl.utils.escape import unescape

from tagrel_index.errors import InputError
from tagrel_index.formats.options import ReadOptions
from tagrel_index.formats.tables.layout import Row, Table
from tagrel_index.formats.text import Source

MAX_SHEET_BYTES = 2 << 30  # unpacked; sheets stream
MAX_PART_BYTES = 256 << 20  # unpacked; the shared texts and the styles are held in memory


def sheet_tables(source: Source, options: ReadOptions) -> Iterator[list[Table]]:
    """The chosen sheet, or those that are visible and filled. They can be read until the iterator is moved on."""
    with tempfile.TemporaryFile() as file:  # a zip file is read from its end, which a pipe does not allow
        shutil.copyfileobj(source, file)
        with _explained(source.name):
            parts = zipfile.ZipFile(file).infolist()
        if not any(part.filename == "[Content_Types].xml" for part in parts):
            raise InputError(
                f"{source.name}: this is a zip archive and no .xlsx workbook; unpack an export and give its folder, "
                "or save a spreadsheet as .xlsx or CSV"
            )
        with _explained(source.name), warnings.catch_warnings(action="ignore"):
            for part in parts:
                limit = MAX_SHEET_BYTES if part.filename.startswith("xl/worksheets/") else MAX_PART_BYTES
                if part.file_size > limit:
                    raise ValueError(f"{part.filename} unpacks to {part.file_size:,} bytes; the limit is {limit:,}")
            sheets = openpyxl.load_workbook(file, read_only=True, data_only=True, keep_links=False).worksheets
        titles = ", ".join(repr(sheet.title) for sheet in sheets)
        if options.sheet is None:
            chosen = [sheet for sheet in sheets if sheet.sheet_state == "visible"]
        else:
            chosen = [sheet for sheet in sheets if sheet.title.casefold() == options.sheet.casefold()]
            chosen = chosen or [sheet for number, sheet in enumerate(sheets, 1) if str(number) == options.sheet]
        if not chosen:
            raise InputError(f"{source.name}: give one of its sheets with --sheet: {titles}")
        tables = [
            Table.of(f"{source.name}, sheet {sheet.title}", _rows(source.name, sheet, options.verbatim))
            for sheet in chosen
        ]
        for table, sheet in zip(tables, chosen, strict=True):
            table.sheet = sheet.title
        yield [table for table in tables if any(any(row) for _, row in table.sample)] or tables[:1]


@contextmanager
def _explained(name: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # openpyxl passes on whatever its zip and XML readers raise
        raise InputError(f"{name}: not a readable .xlsx workbook: {error.__cause__ or error}") from error


def _rows(name: str, sheet: Any, verbatim: bool) -> Iterator[Row]:
    with _explained(name):
        sheet.reset_dimensions()  # some programs state them wrongly
        for number, row in enumerate(sheet.iter_rows(), 1):
            yield number, [_text(cell, verbatim) for cell in row]


def _text(cell: Any, verbatim: bool) -> str:
    """What a person sees in the cell, as far as it matters for a key, a tag or a count."""
    value = cell.value
    if isinstance(value, str):
        return unescape(value)  # a workbook spells a carriage return as _x000D_
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, int | float) and value == int(value):
        digits = len(cell.number_format) if re.fullmatch("0+", cell.number_format or "") else 0
        return str(int(value)).zfill(digits)
    if isinstance(value, float) and not verbatim:
        # A number such as 1.234 gets a fourth decimal, so that it is not read later as one thousand and more.
        return f"{value:.4f}" if re.fullmatch(r"-?\d+\.\d{3}", str(value)) else str(value)
    if isinstance(value, datetime) and value.time() == time():
        return value.date().isoformat()
    return "" if value is None else str(value)
