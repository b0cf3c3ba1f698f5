"""Opening a file of any kind by its first bytes, whatever its name."""

import io
import math
import re
from collections.abc import Sequence
from contextlib import closing
from importlib.util import find_spec
from typing import IO, NamedTuple

from PIL import Image

from tagrel_index.errors import InputError
from tagrel_index.features import decoding
from tagrel_index.features.parts.animations import Animation
from tagrel_index.features.parts.reader import Reader
from tagrel_index.features.parts.tiff import Tiff
from tagrel_index.features.raw import TIFF_SIGNATURES, open_raw
from tagrel_index.limits import MAX_IMAGE_BYTES, MAX_STREAMED_BYTES

HEAD_BYTES = 1024
PREVIEW_SIZE = 512

# A PDF may follow a few lines of text, such as the headers that a server left in front of it.
_PDF = re.compile(rb"[\s -~\xef\xbb\xbf]*%PDF-")
_CLIP = re.compile(
    rb".{4}(ftyp(?!hei|hev|mif|msf|avi|crx)|moov|mdat|wide|free|skip)"  # MP4 and QuickTime, but not HEIF, AVIF or CR3
    rb"|\x1aE\xdf\xa3|RIFF.{4}AVI |0&\xb2u|FLV\x01|\x06\x0e\+4|OggS"  # Matroska, AVI, ASF, FLV, MXF and Ogg
    rb"|\0\0\x01\xba|(?!GIF8)(G.{187}){4}|(.{4}G.{187}){4}",  # the streams of MPEG
    re.DOTALL,
)
_SHEET_PARTS, _SHEET_MARGIN, _SHEET_GROUND = 9, 4, "#d8dade"


class PartPreview(NamedTuple):
    fragment: str
    preview: bytes | None
    damage: str | None


class Previews(NamedTuple):
    whole: bytes | None
    """Of the file's one picture, or a contact sheet of its parts."""
    picture: Image.Image | None
    """The one picture. None if there are parts."""
    parts: list[PartPreview]


def is_pdf(head: bytes) -> bool:
    return bool(_PDF.match(head))


def is_clip(head: bytes) -> bool:
    return bool(_CLIP.match(head))


def reads_clips() -> bool:
    return find_spec("av") is not None


def open_reader(file: IO[bytes]) -> Reader:
    """PDFs and clips are read a piece at a time, so they may be larger than memory. Close the reader first."""
    head, length = file.read(HEAD_BYTES), file.seek(0, io.SEEK_END)
    file.seek(0)
    limit = MAX_STREAMED_BYTES if is_clip(head) or is_pdf(head) else MAX_IMAGE_BYTES
    if length > limit:
        raise InputError(f"the file has {length >> 20:,} MB, and the limit is {limit >> 20:,} MB")
    # Most workers need neither of these two libraries, and each takes a while to load.
    if is_pdf(head):
        from tagrel_index.features.parts.pdf import Pdf

        return Pdf(file)
    if is_clip(head):
        if not reads_clips():
            raise InputError("clips need PyAV. In tagrel's folder, run: pip install '.[video]'")
        from tagrel_index.features.parts.clips import Clip

        return Clip(file)
    content = file.read()
    if content.startswith(TIFF_SIGNATURES):
        with decoding.refusing_damage():
            if raw := open_raw(content):
                raw.close()
            elif len(tiff := Tiff(content)):
                return tiff
    return Animation(content)


def previews(reader: Reader) -> Previews:
    """Every picture is decoded once, and kept only as its preview."""
    parts, picture = [], None
    for part in reader.parts(PREVIEW_SIZE):
        picture = part.picture
        parts.append(PartPreview(part.fragment, decoding.preview_bytes(picture) if picture else None, part.damage))
    if not (readable := [part.preview for part in parts if part.preview]):
        raise InputError(parts[0].damage)
    if len(parts) == 1:
        return Previews(readable[0], picture, [])
    return Previews(decoding.preview_bytes(_contact_sheet(readable)), None, parts)


def first_picture(content: bytes) -> Image.Image:
    with closing(open_reader(io.BytesIO(content))) as reader:
        return reader.first_picture(PREVIEW_SIZE)


def check_header(content: bytes) -> None:
    """Raise InputError unless the bytes begin as a file that can be read. No picture is made."""
    if is_pdf(content[:HEAD_BYTES]) or is_clip(content):
        open_reader(io.BytesIO(content)).close()
    else:
        decoding.check_header(content)


def _contact_sheet(previews: Sequence[bytes]) -> Image.Image:
    """A file's own picture: a grid of some of its parts, from the first to the last."""
    count = min(len(previews), _SHEET_PARTS)
    shown = [decoding.decode(previews[place * (len(previews) - 1) // max(count - 1, 1)]) for place in range(count)]
    columns = math.ceil(math.sqrt(count))
    scale = PREVIEW_SIZE / columns / max(shown[0].size)
    width, height = (max(int(side * scale), 4 * _SHEET_MARGIN) for side in shown[0].size)
    sheet = Image.new("RGB", (columns * width, math.ceil(count / columns) * height), _SHEET_GROUND)
    for place, picture in enumerate(shown):
        row, column = divmod(place, columns)
        scale = min((width - 2 * _SHEET_MARGIN) / picture.width, (height - 2 * _SHEET_MARGIN) / picture.height)
        tile = picture.resize((math.ceil(picture.width * scale), math.ceil(picture.height * scale)))
        sheet.paste(tile, (column * width + (width - tile.width) // 2, row * height + (height - tile.height) // 2))
    return sheet
