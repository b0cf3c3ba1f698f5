"""The keywords and the creator inside an image file, read without decoding its pixels."""

import logging
import mmap
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from PIL import ExifTags, Image, IptcImagePlugin, PngImagePlugin

from tagrel_index.errors import InputError
from tagrel_index.features.decoding import opened
from tagrel_index.formats.text import encoding_of
from tagrel_index.formats.xmp import Packet

log = logging.getLogger(__name__)

_IPTC_KEYWORDS, _IPTC_BYLINE = (2, 25), (2, 80)


@dataclass
class Embedded:
    packet: Packet = field(default_factory=Packet)
    keywords: list[str] = field(default_factory=list)  # from IPTC and Windows
    creators: list[str] = field(default_factory=list)  # from IPTC, EXIF and Windows


def read_embedded(path: Path) -> Embedded:
    """A damaged block costs only its own keywords. A damaged image has none: decoding is what reports it."""
    found = Embedded()
    with suppress(InputError), opened(path) as image:
        for read in (_later_blocks, _xmp, _iptc, _exif):
            try:
                read(path, image, found)
            except Exception as error:  # Pillow raises almost every built-in type on damaged metadata
                log.warning("%s: passing over damaged metadata: %s", path, error)
    return found


def _later_blocks(path: Path, image: Image.Image, found: Embedded) -> None:
    """Opening a PNG stops at its pixels, and opening a GIF passes over its XMP."""
    if image.format == "PNG":
        with path.open("rb") as file:
            file.seek(8)
            chunks = PngImagePlugin.PngStream(file)
            while (chunk := chunks.read())[0] != b"IEND":
                if chunk[0] in (b"iTXt", b"eXIf"):
                    chunks.call(*chunk)
                file.seek(chunk[1] + chunk[2] + 4)
            image.info.update(chunks.im_info)
    elif image.format == "GIF":
        with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
            if (start := data.find(b"XMP DataXMP")) >= 0:
                image.info["xmp"] = data[start + 11 : data.find(b"\x01\xff\xfe", start)]


def _xmp(path: Path, image: Image.Image, found: Embedded) -> None:
    if packet := image.info.get("xmp"):
        found.packet = Packet((packet.encode() if isinstance(packet, str) else bytes(packet)).rstrip(b"\0 \r\n"))


def _iptc(path: Path, image: Image.Image, found: Embedded) -> None:
    fields = IptcImagePlugin.getiptcinfo(image) or {}  # type: ignore[arg-type]
    found.keywords += _texts(fields.get(_IPTC_KEYWORDS))
    found.creators += _texts(fields.get(_IPTC_BYLINE))


def _exif(path: Path, image: Image.Image, found: Embedded) -> None:
    exif = Image.Image.getexif(image)  # PNG's own method decodes the pixels first
    if isinstance(artist := exif.get(ExifTags.Base.Artist), str):
        found.creators += _texts(artist.encode("latin-1"))  # Pillow gives each byte as a character
    for tag, texts in ((ExifTags.Base.XPKeywords, found.keywords), (ExifTags.Base.XPAuthor, found.creators)):
        texts += bytes(exif.get(tag, b"")).decode("utf-16-le", "ignore").partition("\0")[0].split(";")


def _texts(value: Any) -> list[str]:
    """Writers leave out IPTC's charset marker, or set it wrongly, so the bytes decide."""
    items = [item.partition(b"\0")[0] for item in (value if isinstance(value, list) else [value]) if item]
    data = b"\n".join(items) + b"\n"
    return data.decode(encoding_of(data), "replace").splitlines() if items else []
