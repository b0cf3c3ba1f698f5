"""A file or standard input, gzipped or not, as bytes or as lines of text."""

import gzip
import io
import sys
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO, Any

from tagrel_index.errors import InputError
from tagrel_index.formats.folders import printable

MAX_LINE_CHARACTERS = 1 << 20
_HEAD_BYTES = 1 << 20


class Source(io.RawIOBase):
    """A byte stream whose `head` can be examined before it is read, even when it is a pipe."""

    def __init__(self, name: str, stream: IO[bytes] | gzip.GzipFile) -> None:
        self.name, self.head, self._stream = name, stream.read(_HEAD_BYTES), stream
        self._unread = io.BytesIO(self.head)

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
        raise InputError(f"{name}: {error}; name the file's encoding, as in --encoding cp1252") from error


def as_text(source: Source, encoding: str | None) -> io.TextIOWrapper:
    encoding = encoding or "utf-8-sig"
    return io.TextIOWrapper(io.BufferedReader(source, 1 << 16), encoding, newline="")


@contextmanager
def open_lines(path: str, encoding: str | None = None, whole_lines: bool = True) -> Iterator[Iterator[str]]:
    with open_source(path) as source:
        yield as_text(source, encoding)
