"""A file or standard input, gzipped or not, as bytes or as lines of text."""

import gzip
import io
import logging
import sys
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache, cached_property, partial
from pathlib import Path
from typing import IO, Any

import chardet

from tagrel_index.errors import InputError
from tagrel_index.formats.file_names import printable

log = logging.getLogger(__name__)

MAX_LINE_CHARACTERS = 1 << 20
_HEAD_BYTES = 1 << 22
_UNICODE = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32")
# Those in which Windows, and so Excel, saves text.
_CODE_PAGES = (*(f"cp{number}" for number in (874, 932, 949, *range(1250, 1258))), "gb18030", "big5")


class Source(io.RawIOBase):
    """A byte stream whose `head` can be examined before it is read, even when it is a pipe."""

    def __init__(self, name: str, stream: IO[bytes] | gzip.GzipFile) -> None:
        self.name, self.head, self._stream = name, stream.read(_HEAD_BYTES), stream
        self._unread = io.BytesIO(self.head)

    @cached_property
    def encoding(self) -> str:
        return encoding_of(self.head)

    def start(self, encoding: str | None) -> str:
        """The beginning of the text, for telling its format."""
        return self.head[: 1 << 20].decode(encoding or self.encoding, "ignore").lstrip("\ufeff \t\r\n")

    def skip_blanks(self) -> None:
        """The scripts that write feeds often put an empty line first, which XML forbids."""
        self._unread = io.BytesIO(self.head.lstrip())

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        data = self._unread.read(len(buffer)) or self._stream.read(len(buffer))
        buffer[: len(data)] = data
        return len(data)


@contextmanager
def open_source(path: str) -> Iterator[Source]:
    """Open a path, or standard input for `-`. Failures to read it inside the block become an InputError."""
    name = "standard input" if path == "-" else printable(path)
    try:
        with ExitStack() as stack:
            source = Source(name, sys.stdin.buffer if path == "-" else stack.enter_context(Path(path).open("rb")))
            yield Source(name, gzip.GzipFile(fileobj=source)) if source.head.startswith(b"\x1f\x8b") else source
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise InputError(f"{name}: the compressed file is damaged or cut short: {error}") from error
    except OSError as error:
        raise InputError(f"{name}: cannot read it: {error.strerror or error}") from error
    except UnicodeError as error:
        raise InputError(f"{name}: {error}; save the file as UTF-8, or name its encoding with --encoding") from error


def encoding_of(data: bytes) -> str:
    """Unicode or Windows-1252. Raises UnicodeError for text that seems to be in another code page.

    The detector often mistakes one of those for another, so its guess is good enough for advice, but not for reading.
    """
    found = chardet.detect(data, max_bytes=_HEAD_BYTES, include_encodings=(*_UNICODE, *_CODE_PAGES))["encoding"]
    if found is None or found.lower() in _UNICODE:
        return "utf-8" if found is None or found == "ascii" else found  # a file may leave ASCII after its first bytes
    if data.decode(found, "replace") != data.decode("cp1252", "replace"):
        raise UnicodeError(f"the text is not Unicode, and its code page may be {found}")
    return "cp1252"


def decoded(data: bytes, code_page: str | None, folder: Path) -> str:
    """A text in or beside a photo. It is empty if its code page is neither known nor given.

    Unicode is read as such even when a code page is given, because one folder holds files from many programs.
    """
    try:
        found = encoding_of(data)
    except UnicodeError:
        if code_page is None:
            _ask_for_code_page(folder)
        return data.decode(code_page, "replace") if code_page else ""
    return data.decode(code_page if code_page and found == "cp1252" else found, "replace")


@cache
def _ask_for_code_page(folder: Path) -> None:
    log.warning(
        "%s: passing over keywords or titles that are not Unicode; name their code page, as in --encoding cp1251",
        printable(str(folder)),
    )


def as_text(source: Source, encoding: str | None) -> io.TextIOWrapper:
    """The source as text. Undecodable bytes become surrogates, which `cells.text` later refuses with their row."""
    encoding = encoding or source.encoding
    return io.TextIOWrapper(io.BufferedReader(source, 1 << 16), encoding, "surrogateescape", newline="")


def lines_of(text: io.TextIOWrapper, name: str, limit: int = MAX_LINE_CHARACTERS) -> Iterator[str]:
    for number, line in enumerate(iter(partial(text.readline, limit + 1), ""), 1):
        if len(line) > limit:
            raise InputError(f"{name}, line {number}: the line is longer than {limit:,} characters")
        yield line.lstrip("\ufeff")  # also where files were joined end to end


@contextmanager
def open_lines(path: str, encoding: str | None = None, limit: int = MAX_LINE_CHARACTERS) -> Iterator[Iterator[str]]:
    with open_source(path) as source:
        yield lines_of(as_text(source, encoding), source.name, limit)
