"""The pages of a TIFF file."""

import io
import struct
from collections.abc import Iterator

from PIL import ExifTags, Image

from tagrel_index.errors import InputError
from tagrel_index.features.decoding import decode
from tagrel_index.features.parts.reader import Part, Reader, check_page_count, page_index, pages

_THUMBNAIL_OR_MASK = 0b101  # the bits of NewSubfileType that mark a directory which is no page
_SHORT = 3  # a type of field
_BIG_TIFF = 43  # the version whose offsets have 8 bytes


class Tiff(Reader):
    """The header names the first page. When it is made to name another, every TIFF decoder reads that page."""

    def __init__(self, content: bytes) -> None:
        order = "<" if content.startswith(b"II") else ">"
        is_big = _BIG_TIFF in content[2:4]
        self._order = order
        self._offset = struct.Struct(order + ("Q" if is_big else "I"))
        self._entry_count = struct.Struct(order + ("Q" if is_big else "H"))
        self._entry = struct.Struct(order + ("HHQ8s" if is_big else "HHI4s"))  # tag, type, count and value
        self._pages = list(self._directories(content))
        self._file = io.BytesIO(content)

    def __len__(self) -> int:
        return len(self._pages)

    def parts(self, size: int) -> Iterator[Part]:
        return pages(len(self), lambda fragment: self.picture(fragment, size))

    def picture(self, fragment: str, size: int) -> Image.Image:
        start = self._pages[page_index(fragment, len(self))]
        if start is None:
            raise InputError("the file is damaged or cut short: this page and any after it are missing")
        self._file.seek(self._offset.size)
        self._file.write(self._offset.pack(start))
        return decode(self._file.getvalue(), size)  # this shares the bytes, and does not copy them

    def _directories(self, content: bytes) -> Iterator[int | None]:
        """Where each page's directory starts. None stands for the rest of a chain that breaks off."""
        seen: set[int] = set()
        link = self._offset.size  # where the offset of the next directory stands
        try:
            while (start := self._offset.unpack_from(content, link)[0]) and start not in seen:
                seen.add(start)
                check_page_count(len(seen))
                first_entry = start + self._entry_count.size
                link = first_entry + self._entry_count.unpack_from(content, start)[0] * self._entry.size
                # Entries are sorted by tag, and this tag is the lowest.
                tag, kind, _, value = self._entry.unpack_from(content, first_entry)
                [flags] = struct.unpack_from(self._order + ("H" if kind == _SHORT else "I"), value)
                if not (tag == ExifTags.Base.NewSubfileType and flags & _THUMBNAIL_OR_MASK):
                    yield start
        except (struct.error, OverflowError):
            yield None
