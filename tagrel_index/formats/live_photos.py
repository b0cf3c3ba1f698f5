"""Telling the clip of a Live Photo from a film that merely has a still of the same name beside it."""

import struct
from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from tagrel_index.formats.companions import CAMERA_SUFFIXES
from tagrel_index.formats.iso_boxes import boxes

_LONGEST = 6  # seconds. Phones record 3, and a little more when shots follow each other
_HEADER_REACH = 1024  # bytes into the movie's box; its header comes first
_CLIPS_REMEMBERED = 100_000


def is_live_photo_clip(path: Path, modified_ns: int, siblings: Sequence[Path]) -> bool:
    return (
        path.suffix.lower() in (".mov", ".mp4")
        and any(sibling.suffix.lower() in CAMERA_SUFFIXES for sibling in siblings)
        and _is_brief(path, modified_ns)
    )


@lru_cache(_CLIPS_REMEMBERED)  # a watched folder is scanned again and again
def _is_brief(path: Path, modified_ns: int) -> bool:
    """This reads QuickTime's boxes, so that it needs no PyAV. A damaged clip is left to fail by its own name."""
    with suppress(OSError, struct.error), path.open("rb") as file:
        for kind, _ in boxes(file):
            if kind == b"moov":
                header = file.read(_HEADER_REACH).partition(b"mvhd")[2]
                ticks_a_second, ticks = struct.unpack_from(">20xIQ" if header[:1] == b"\1" else ">12xII", header)
                return bool(0 < ticks <= _LONGEST * ticks_a_second)
    return False
