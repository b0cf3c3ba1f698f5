"""How a file stores its picture: the size in pixels, and the turn that makes it upright. No pixel is decoded."""

import io
from pathlib import Path
from typing import NamedTuple

from PIL.ExifTags import Base

from tagrel_index.boxes import ORIENTATIONS
from tagrel_index.errors import InputError
from tagrel_index.features import jpeg_xl
from tagrel_index.features.decoding import opened
from tagrel_index.features.raw import TIFF_SIGNATURES, open_raw
from tagrel_index.formats.photos.embedded import Embedded

_SIDEWAYS = range(5, 9)
_OF_LIBRAW = {0: 1, 1: 2, 2: 4, 3: 3, 4: 5, 5: 8, 6: 6, 7: 7}  # its flips, as EXIF's orientations


class Frame(NamedTuple):
    size: tuple[int, int]
    orientation: int

    @property
    def upright_size(self) -> tuple[int, int]:
        return self.size[::-1] if self.orientation in _SIDEWAYS else self.size


def stored_frame(path: Path, embedded: Embedded) -> Frame:
    try:
        return _frame(path.read_bytes(), embedded)
    except (InputError, KeyError, ValueError) as error:
        raise InputError(f"{path}: cannot tell the size of its picture, which regions need: {error}") from None


def _frame(content: bytes, embedded: Embedded) -> Frame:
    orientation = _valid(embedded.exif.get(Base.Orientation))
    if raw := open_raw(content):
        with raw:
            return Frame((raw.sizes.width, raw.sizes.height), _OF_LIBRAW[raw.sizes.flip])
    if content.startswith(TIFF_SIGNATURES):
        return Frame((embedded.exif[Base.ImageWidth], embedded.exif[Base.ImageLength]), orientation)
    if content.startswith(jpeg_xl.SIGNATURES):
        return _from_upright(jpeg_xl.size(content), orientation)
    with opened(io.BytesIO(content)) as image:
        if image.format == "HEIF":  # its decoder turns the picture, and puts EXIF's orientation aside
            return _from_upright(image.size, _valid(image.info.get("original_orientation")))
        return Frame(image.size, _valid(image.getexif().get(Base.Orientation)))


def _valid(orientation: object) -> int:
    return orientation if isinstance(orientation, int) and orientation in ORIENTATIONS else 1


def _from_upright(size: tuple[int, int], orientation: int) -> Frame:
    return Frame(size[::-1] if orientation in _SIDEWAYS else size, orientation)
