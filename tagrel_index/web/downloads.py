"""Answering with a file to save."""

import io
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from typing import IO, Any, Literal

from fastapi.responses import StreamingResponse

from tagrel_index.formats.tables.output import write_rows

TableForm = Literal["csv", "json"]
CHUNK_BYTES = 1 << 20
MEDIA_TYPES = {
    "csv": "text/csv",
    "json": "application/json",
    "xlsx": "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet",
    "zip": "application/zip",
}


def of_file(file: IO[bytes], name: str, form: str) -> StreamingResponse:
    """The response closes the file. That is written whole beforehand, so a slow client holds no connection."""

    def chunks() -> Iterator[bytes]:
        with file:
            file.seek(0)
            yield from iter(partial(file.read, CHUNK_BYTES), b"")

    size = file.seek(0, io.SEEK_END)
    headers = {"Content-Disposition": f'attachment; filename="{name}.{form}"', "Content-Length": str(size)}
    return StreamingResponse(chunks(), media_type=MEDIA_TYPES[form], headers=headers)


def of_table(header: Sequence[str], rows: Iterable[Sequence[Any]], name: str, form: TableForm) -> StreamingResponse:
    # Excel takes a CSV file for UTF-8 only if it starts with a byte order mark.
    text = io.TextIOWrapper(tempfile.TemporaryFile(), "utf-8-sig" if form == "csv" else "utf-8", newline="")  # noqa: SIM115
    write_rows(header, rows, text, form)
    return of_file(text.detach(), name, form)
