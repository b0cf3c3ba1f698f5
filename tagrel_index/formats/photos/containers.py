"""Finding the XMP, IPTC and EXIF blocks in each kind of image file, without decoding its pixels."""

import io
import mmap
import re
import struct
import warnings
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Any, cast

import brotli
from PIL import ExifTags, Image, JpegImagePlugin, PngImagePlugin, TiffImagePlugin

from tagrel_index.errors import InputError
from tagrel_index.features import jpeg_xl
from tagrel_index.features.decoding import opened
from tagrel_index.features.parts.files import HEAD_BYTES, is_clip, is_pdf
from tagrel_index.features.raw import TIFF_SIGNATURES
from tagrel_index.formats.iso_boxes import boxes
from tagrel_index.formats.photos.documents import clip_packets, pdf_packets

_MAX_BLOCK_BYTES = 32 << 20
_IPTC_RESOURCE = 0x0404
_PHOTOSHOP_SEGMENT = b"Photoshop 3.0\0"
_XMP_SEGMENT = b"http://ns.adobe.com/xap/1.0/\0"
_EXTENDED_XMP_SEGMENT = b"http://ns.adobe.com/xmp/extension/\0"
_EXTENDED_XMP_HEADER = len(_EXTENDED_XMP_SEGMENT) + 40  # then a digest of 32 bytes, the length and the offset
_ALMOST_TIFF = (b"IIRO", b"IIRS", b"MMOR", b"IIU\0")  # Olympus and Panasonic change only the signature
_CR3_HEADER_BYTES = 1 << 20


@dataclass
class Blocks:
    xmp: list[bytes] = field(default_factory=list)
    iptc: bytes = b""
    exif: dict[int, Any] = field(default_factory=dict)  # the first directory and the Exif directory together
    gps: dict[int, Any] = field(default_factory=dict)
    big_endian: bool = False  # of the EXIF


def find_blocks(path: Path, blocks: Blocks) -> None:
    """Fill `blocks` in place, so that what was found before an error is kept. A file that is no image adds nothing."""
    with path.open("rb") as file, warnings.catch_warnings(action="ignore"):
        head = file.read(HEAD_BYTES)
        file.seek(0)
        if head.startswith(b"\x89PNG"):
            _png(file, blocks)
        elif head.startswith(TIFF_SIGNATURES + _ALMOST_TIFF):
            _tiff(file, blocks)
        elif head.startswith(jpeg_xl.CONTAINER):
            _jpeg_xl(file, blocks)
        elif head[4:12] == b"ftypcrx ":
            _canon_cr3(file, blocks)
        elif head.startswith(b"FUJIFILM"):
            _fujifilm(file, blocks)
        elif head.startswith(b"GIF8"):
            _gif(file, blocks)
        elif is_pdf(head) or is_clip(head):
            with _mapped(file) as data:
                blocks.xmp += pdf_packets(file, data) if is_pdf(head) else clip_packets(file, data)
        else:
            _by_pillow(path, blocks)


def _by_pillow(source: Path | io.BytesIO, blocks: Blocks) -> None:
    """JPEG, WebP, AVIF and HEIF."""
    try:
        with opened(source) as image:
            segments = [data for _, data in image.applist] if isinstance(image, JpegImagePlugin.JpegImageFile) else []
            info = image.info
    except InputError:
        return  # decoding is what reports a damaged image
    if packet := info.get("xmp"):
        blocks.xmp.append(packet.encode() if isinstance(packet, str) else packet)
    # A JPEG segment holds 64 KB, so larger blocks come in several.
    if extended := sorted(data for data in segments if data.startswith(_EXTENDED_XMP_SEGMENT)):
        blocks.xmp.append(b"".join(data[_EXTENDED_XMP_HEADER:] for data in extended))
    resources = (data.removeprefix(_PHOTOSHOP_SEGMENT) for data in segments if data.startswith(_PHOTOSHOP_SEGMENT))
    blocks.iptc = _iptc_among(b"".join(resources))
    _exif(info.get("exif") or b"", blocks)


def _png(file: IO[bytes], blocks: Blocks) -> None:
    """Reads the chunks one by one, because `Image.open` stops at the pixels and metadata may follow them."""
    file.seek(8)
    chunks = PngImagePlugin.PngStream(file)
    with suppress(struct.error):  # the file is cut short
        while (chunk := chunks.read())[0] != b"IEND":
            if chunk[0] in (b"iTXt", b"zTXt", b"tEXt", b"eXIf"):
                chunks.call(*chunk)
            file.seek(chunk[1] + chunk[2] + 4)
    if packet := chunks.im_info.get("xmp") or chunks.im_text.get("XML:com.adobe.xmp", "").encode("latin-1"):
        blocks.xmp.append(packet)
    for title, text in chunks.im_text.items():
        # ImageMagick, GIMP and Exiv2 store a block as text: an empty line, its name, its length, then hexadecimal.
        if profile := re.fullmatch(r"raw profile type (xmp|iptc|8bim|exif|app1)", title.lower()):
            data = bytes.fromhex("".join(text.split("\n")[3:]))
            if profile[1] in ("iptc", "8bim"):
                blocks.iptc = blocks.iptc or _iptc_among(data.removeprefix(_PHOTOSHOP_SEGMENT))
            elif profile[1] == "xmp" or data.startswith(_XMP_SEGMENT):
                blocks.xmp.append(data.removeprefix(_XMP_SEGMENT))
            else:
                _exif(data, blocks)
    _exif(chunks.im_info.get("exif", b""), blocks)


def _tiff(file: IO[bytes], blocks: Blocks) -> None:
    """Reads TIFF files, even those whose pixels Pillow cannot decode, and most raw files."""
    with _mapped(file) as data:
        if data[:4] in _ALMOST_TIFF:
            data[:4] = b"II*\0" if data[:2] == b"II" else b"MM\0*"
        tags = Image.Exif()
        tags.load_from_fp(cast(IO[bytes], data))
        # These are opaque bytes, whatever type the writer declared for them.
        stored = tags._info._tagdata if tags._info else {}
        if packet := stored.get(TiffImagePlugin.XMP):
            blocks.xmp.append(packet)
        iptc, resources = (stored.get(tag, b"") for tag in (ExifTags.Base.IPTCNAA, ExifTags.Base.ImageResources))
        blocks.iptc = iptc or _iptc_among(resources)
        _directories(tags, blocks)


def _jpeg_xl(file: IO[bytes], blocks: Blocks) -> None:
    for kind, length in boxes(file):
        data = file.read(min(length, _MAX_BLOCK_BYTES)) if kind in (b"xml ", b"Exif", b"brob") else b""
        if kind == b"brob":
            kind, data = data[:4], brotli.Decompressor().process(data[4:], output_buffer_limit=_MAX_BLOCK_BYTES)
        if kind == b"xml ":
            blocks.xmp.append(data)
        elif kind == b"Exif":
            _exif(data[4 + int.from_bytes(data[:4]) :], blocks)


def _canon_cr3(file: IO[bytes], blocks: Blocks) -> None:
    """Each EXIF directory is a little TIFF file in a box of its own."""
    header = file.read(_CR3_HEADER_BYTES)
    blocks.xmp += re.findall(rb"<x:xmpmeta.*?</x:xmpmeta>", header, re.DOTALL)[:1]
    for box, directory in ((b"CMT1", blocks.exif), (b"CMT2", blocks.exif), (b"CMT4", blocks.gps)):
        if (start := header.find(box + b"II*\0")) >= 0:
            tags = Image.Exif()
            tags.load(header[start + len(box) :])
            directory.update(tags)


def _fujifilm(file: IO[bytes], blocks: Blocks) -> None:
    """The metadata is that of the preview, whose place the header gives."""
    file.seek(84)
    start, length = struct.unpack(">II", file.read(8))
    file.seek(start)
    _by_pillow(io.BytesIO(file.read(min(length, _MAX_BLOCK_BYTES))), blocks)


def _gif(file: IO[bytes], blocks: Blocks) -> None:
    marker = b"XMP DataXMP"
    with _mapped(file) as data:
        if (start := data.find(marker)) >= 0:
            blocks.xmp.append(data[start + len(marker) : data.find(b"\x01\xff\xfe", start)])


def _mapped(file: IO[bytes]) -> mmap.mmap:
    """The file as bytes that are read only when touched. A change to them never reaches the disk."""
    return mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY)


def _exif(data: bytes, blocks: Blocks) -> None:
    if data:
        tags = Image.Exif()
        tags.load(data)
        _directories(tags, blocks)


def _directories(tags: Image.Exif, blocks: Blocks) -> None:
    blocks.big_endian = tags.endian == ">"
    blocks.exif |= tags
    blocks.exif |= tags.get_ifd(ExifTags.IFD.Exif)
    blocks.gps |= tags.get_ifd(ExifTags.IFD.GPSInfo)


def _iptc_among(resources: bytes) -> bytes:
    """The IPTC block in a run of Photoshop's resources. Bytes that are IPTC already stay as they are."""
    if resources.startswith(b"\x1c"):
        return resources
    at = 0
    while len(header := resources[at : at + 7]) == 7:
        number, name_length = int.from_bytes(header[4:6]), header[6]
        at += 6 + (name_length + 2) // 2 * 2  # the name and the data are each padded to an even length
        length = int.from_bytes(resources[at : at + 4])
        if number == _IPTC_RESOURCE:
            return resources[at + 4 : at + 4 + length]
        at += 4 + length + length % 2
    return b""
