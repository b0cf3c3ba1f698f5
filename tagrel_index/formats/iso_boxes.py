"""The boxes of which MP4, QuickTime and JPEG XL files are made."""

import struct
from collections.abc import Iterator
from typing import IO


def boxes(file: IO[bytes]) -> Iterator[tuple[bytes, int]]:
    """The kind and length of each box of a container. The file stands at the box's content when it is given."""
    end, at = file.seek(0, 2), file.seek(0)
    while len(header := file.read(8)) == 8:
        size, kind = struct.unpack(">I4s", header)
        size = int.from_bytes(file.read(8)) if size == 1 else size or end - at
        if not file.tell() <= at + size <= end:
            return
        yield kind, at + size - file.tell()
        at = file.seek(at + size)
