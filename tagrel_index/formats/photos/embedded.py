"""The metadata inside an image file, as text."""

import logging
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from PIL import ExifTags

from tagrel_index.formats.photos.containers import Blocks, find_blocks
from tagrel_index.formats.text import decoded
from tagrel_index.formats.xmp.document import Packet

log = logging.getLogger(__name__)

IPTC_KEYWORDS, IPTC_BYLINE = 25, 80
_IPTC_MARKER, _IPTC_APPLICATION_RECORD, _IPTC_LONG_FIELD = 0x1C, 2, 0x8000
_IPTC_TEXT_FIELDS = range(1, 125)  # the others hold a version number or a preview
_EXIF_TEXTS = (ExifTags.Base.Artist, ExifTags.Base.Copyright, ExifTags.Base.ImageDescription)
_WINDOWS_TEXTS = range(ExifTags.Base.XPTitle, ExifTags.Base.XPSubject + 1)


@dataclass
class Embedded:
    packet: Packet
    iptc: dict[int, list[str]]  # by the field's number in the application record
    exif: dict[int, Any]
    gps: dict[int, Any]

    def older_keywords(self) -> list[str]:
        """The keywords outside XMP: those of IPTC, and those that Windows keeps in EXIF."""
        return [*self.iptc.get(IPTC_KEYWORDS, []), *self.exif.get(ExifTags.Base.XPKeywords, "").split(";")]

    def older_creators(self) -> list[str]:
        artist, authors = (self.exif.get(tag, "") for tag in (ExifTags.Base.Artist, ExifTags.Base.XPAuthor))
        return [*self.iptc.get(IPTC_BYLINE, []), artist, *authors.split(";")]


def read_embedded(path: Path, encoding: str | None = None) -> Embedded:
    """`encoding` is for IPTC and EXIF text that is not UTF-8. A damaged block costs only what it holds."""
    blocks, packets = Blocks(), []
    try:
        find_blocks(path, blocks)
    except Exception as error:  # Pillow raises almost every built-in type on damaged metadata
        log.warning("%s: passing over damaged metadata: %s", path, error)
    for content in blocks.xmp:
        try:
            packets.append(Packet.for_reading(content.rstrip(b"\0 \r\n")))
        except ValueError as error:
            log.warning("%s: passing over damaged metadata: %s", path, error)
    packet, *others = packets or [Packet()]
    for other in others:
        for name in other.names():
            if not packet.has(name):
                packet.copy_from(other, name)
    iptc = {
        number: [as_text(value, encoding, path) for value in values]
        for number, values in _iptc_fields(blocks.iptc).items()
    }
    return Embedded(packet, iptc, blocks.exif | _exif_texts(blocks, encoding, path), blocks.gps)


def as_text(data: bytes, encoding: str | None, path: Path) -> str:
    """IPTC's charset marker is ignored, because writers leave it out or set it wrongly."""
    data = data.partition(b"\0")[0]
    with suppress(UnicodeDecodeError):
        return data.decode()
    # Without the line break, a last byte that could begin a UTF-8 letter passes for text that was cut short.
    return decoded(data + b"\n", encoding, path.parent).removesuffix("\n")


def _iptc_fields(block: bytes) -> dict[int, list[bytes]]:
    fields, at = defaultdict(list), 0
    while len(header := block[at : at + 5]) == 5 and header[0] == _IPTC_MARKER:
        at, length = at + 5, int.from_bytes(header[3:])
        if length & _IPTC_LONG_FIELD:  # the true length follows, in this many bytes
            width = length - _IPTC_LONG_FIELD
            at, length = at + width, int.from_bytes(block[at : at + width])
        if header[1] == _IPTC_APPLICATION_RECORD and header[2] in _IPTC_TEXT_FIELDS:
            fields[header[2]].append(block[at : at + length])
        at += length
    return fields


def _exif_texts(blocks: Blocks, encoding: str | None, path: Path) -> dict[int, str]:
    """The fields in which people write, decoded."""
    exif = blocks.exif
    texts: dict[int, str] = {tag: as_text(_bytes(exif[tag]), encoding, path) for tag in _EXIF_TEXTS if tag in exif}
    for tag in exif.keys() & _WINDOWS_TEXTS:
        texts[tag] = _bytes(exif[tag]).decode("utf-16-le", "ignore").partition("\0")[0]
    comment = _bytes(exif.get(ExifTags.Base.UserComment))
    charset, text = comment[:8], comment[8:]
    if charset.startswith(b"UNICODE"):
        # Some writers ignore the file's byte order, which the zero bytes of Latin letters give away.
        zeros_first, zeros_second = text[::2].count(0), text[1::2].count(0)
        big_endian = blocks.big_endian if zeros_first == zeros_second else zeros_first > zeros_second
        written = text.decode("utf-16-be" if big_endian else "utf-16-le", "ignore").lstrip("\ufeff").partition("\0")[0]
    else:  # cameras leave binary data here, with no charset
        written = as_text(text, encoding, path) if charset.startswith(b"ASCII") else ""
    return texts | {ExifTags.Base.UserComment: written}


def _bytes(value: object) -> bytes:
    """Pillow gives a text field with one character for each byte, and some fields as a tuple of numbers."""
    if isinstance(value, str):
        return value.encode("latin-1", "replace")
    with suppress(TypeError, ValueError):
        if isinstance(value, bytes | tuple):
            return bytes(value)
    return b""
