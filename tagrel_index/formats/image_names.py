"""How tables name images: several in a cell, by address, or by a path of another machine."""

import json
import re
import unicodedata
from collections.abc import Iterator
from contextlib import suppress
from enum import IntEnum
from pathlib import Path
from typing import NamedTuple
from urllib.parse import parse_qs, unquote

from tagrel_index.formats.companions import INDEXED_SUFFIXES

_SUFFIX = rf"\.(?:{'|'.join(sorted(suffix[1:] for suffix in INDEXED_SUFFIXES))})"
FILE_NAME = re.compile(rf"{_SUFFIX}\b", re.IGNORECASE)
_END = rf"{_SUFFIX}(?:#page=\d+|#t=[\d.]+)?"  # of the name of a file, or of one of its pages or scenes
_ENDS_AS_A_FILE = re.compile(rf"{_END}$", re.IGNORECASE)
_ADDRESS = re.compile(r"(?:[a-z][a-z0-9+]+:)?//|/data/(?:upload|local-files)/", re.IGNORECASE)
# A mark separates two names only after a file's suffix or before an address, since a name may hold marks of its own.
_MARKS = r"[,;|^\n\r\t]"
_BETWEEN = re.compile(rf"({_END}) *{_MARKS}(?:{_MARKS}| )*|(?<![,;|^\s])(?:{_MARKS}|\s)+(?=https?://)", re.IGNORECASE)
_MAY_PART_NAMES = re.compile(rf"{_MARKS}|\shttp", re.IGNORECASE)
_UPLOAD_PREFIX = re.compile(r"(^|/)[0-9a-f]{8}-(?=[^/]+$)")  # what Label Studio puts before an uploaded file's name
_MOST_FOLDERS = 32  # of one name, counted from its end


class Extent(IntEnum):
    """How much of an image's key a name covers."""

    KEY = 1
    PATH = 2  # all of it below the imported folder, or below the table's own
    END = 3


class Ending(NamedTuple):
    """A name without its first folders."""

    path: str
    dropped: str
    least: Extent  # an image fits only if the ending covers this much of its key, or more


def is_file_name(cell: str) -> bool:
    """Whether the text ends in an image's suffix, perhaps with a page or a time, or is an address whose path does."""
    name = cell.strip()
    names = (name, re.split("[?#]", name)[0]) if is_address(name) else (name,)
    return any(map(_ENDS_AS_A_FILE.search, names))


def is_address(name: str) -> bool:
    return bool(_ADDRESS.match(name))


def names_in(cell: str) -> list[str]:
    """The images that one cell names. Most cells name one, and that may be any text."""
    cell = cell.strip()
    if cell.startswith(('["', "['")):
        with suppress(ValueError, RecursionError):
            listed = json.loads(cell if cell[1] == '"' else cell.replace("'", '"'))
            if all(isinstance(name, str) for name in listed):
                return [name for name in listed if name.strip()]
    if not _MAY_PART_NAMES.search(cell):  # which spares most rows of a long log the slower patterns
        return [cell] if cell else []
    names = [name for name in _BETWEEN.sub("\\1\0", cell).split("\0") if name]
    are_images = "\0" not in cell and all(is_file_name(name) or is_address(name) for name in names)
    return names if are_images else [cell]


def without_upload_prefix(name: str) -> str:
    return _UPLOAD_PREFIX.sub(r"\1", name)


def endings(name: str, beside: Path | None) -> Iterator[Ending]:
    """What to look for when no image has the name as it is written, from the longest ending to the file's name.

    `beside` is the folder of the table. Nothing is ever fetched from an address.
    """
    for path in _paths_of_address(name) if is_address(name) else [_path(name, beside)]:
        parts = [part for part in unicodedata.normalize("NFC", path).split("/") if part not in ("", ".")]
        for start in range(max(0, len(parts) - _MOST_FOLDERS), len(parts)):
            ending = "/".join(parts[start:])
            # A server's folders say nothing about where a download was put. Those of a path do, so `day3/a.jpg` is
            # not taken for `day1/a.jpg`.
            if "/" in ending or start == 0 or is_address(name):
                least = Extent.END
            else:
                least = Extent.PATH if is_file_name(ending) else Extent.KEY
            yield Ending(ending, "/".join(parts[:start]), least)


def _path(name: str, beside: Path | None) -> str:
    path = name.replace("\\", "/")
    with suppress(OSError):
        if beside and ".." in path.split("/") and (beside / path).is_file():
            return str((beside / path).resolve())
    return path


def _paths_of_address(address: str) -> list[str]:
    """With and without percent escapes, since downloaders differ in which they keep."""
    address, _, fragment = address.partition("#")
    path, _, query = address.partition("?")
    # Label Studio and many media servers name the file in the query.
    named = [value for values in parse_qs(query).values() for value in values if is_file_name(value)]
    paths = named if named and not is_file_name(path) else [unquote(path), path]
    if re.search(r"/upload/\d+/", path):
        paths += [without_upload_prefix(path).rpartition("/")[2] for path in paths]
    if fragment.startswith(("page=", "t=")):  # a page or a scene comes before its whole file
        paths = [f"{path}#{fragment}" for path in paths] + paths
    return [path for path in dict.fromkeys(paths) if "\0" not in path]
