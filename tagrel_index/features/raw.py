"""Camera raw files, through LibRaw: telling one from a plain TIFF, and taking out the picture that the camera made."""

import io
import re
import struct
import warnings
from pathlib import Path
from typing import TYPE_CHECKING

from PIL import ExifTags, Image

from tagrel_index.limits import MAX_PIXELS

if TYPE_CHECKING:
    from rawpy import RawPy

TIFF_SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")

# The containers of Olympus, Panasonic, Fujifilm, Minolta, Sigma, Phase One and Canon. Other makers use TIFF.
_OWN_CONTAINER = re.compile(
    rb"IIR[OS]|MMOR|IIU\0|FUJIFILM|\0MRM|FOVb|II\*\0.{4}(IIII|CR)|.{6}HEAPCCDR|.{4}ftypcrx ", re.DOTALL
)
_SENSOR_DATA = (32803, 34892)  # TIFF's photometric codes for a colour mosaic, and for linear raw values
_REDUCED_COPY = 1  # the bit of NewSubfileType that marks a thumbnail
_SMALLEST_PREVIEW = 256  # pixels on the longer side; the image models take 224
_TURNS = {3: Image.Transpose.ROTATE_180, 5: Image.Transpose.ROTATE_90, 6: Image.Transpose.ROTATE_270}


def looks_raw(path: Path) -> bool:
    """Whether a file begins as raw files do, which one that merely has such a name does not."""
    try:
        with path.open("rb") as file:
            head = file.read(16)
    except OSError:
        return False
    return head.startswith(TIFF_SIGNATURES) or bool(_OWN_CONTAINER.match(head))


def open_raw(content: bytes) -> "RawPy | None":
    """LibRaw's handle on the file, with nothing decoded yet. None if it is not a raw file that LibRaw knows."""
    if not _OWN_CONTAINER.match(content) and not (content.startswith(TIFF_SIGNATURES) and _hides_its_picture(content)):
        return None
    import rawpy

    raw = rawpy.RawPy()
    try:
        raw.open_buffer(io.BytesIO(content))
    except rawpy.LibRawError:
        raw.close()
        return None
    return raw


def raw_picture(raw: "RawPy") -> Image.Image:
    """The embedded preview. The sensor's data is developed only when there is no preview, or a tiny one."""
    import rawpy

    preview = _preview(raw)
    if preview and max(preview.size) >= _SMALLEST_PREVIEW:
        return preview
    try:
        if raw.sizes.raw_width * raw.sizes.raw_height > MAX_PIXELS:
            raise Image.DecompressionBombError
        return Image.fromarray(raw.postprocess(half_size=True, use_camera_wb=True).squeeze())
    except rawpy.LibRawError as error:
        if preview is None:
            raise ValueError("LibRaw can read neither its preview nor its sensor's data") from error
        return preview


def _hides_its_picture(tiff: bytes) -> bool:
    """Whether the first page is anything but the whole picture.

    LibRaw alone cannot be asked, since it takes a 16-bit grey TIFF that names a camera for that camera's raw file.
    """
    tags = Image.Exif()
    try:
        with warnings.catch_warnings(action="ignore"):
            tags.load_from_fp(io.BytesIO(tiff))
            return (
                ExifTags.Base.DNGVersion in tags
                or tags.get(ExifTags.Base.PhotometricInterpretation) in (None, *_SENSOR_DATA)
                or bool(tags.get(ExifTags.Base.NewSubfileType, 0) & _REDUCED_COPY)
            )
    except (SyntaxError, ValueError, TypeError, OverflowError, struct.error):
        return False  # the TIFF decoders will name the damage


def _preview(raw: "RawPy") -> Image.Image | None:
    import rawpy

    try:
        data = raw.extract_thumb().data
        if isinstance(data, bytes):
            return Image.open(io.BytesIO(data), formats=["JPEG"])  # LibRaw has given it the camera's orientation
        bitmap = Image.fromarray(data.squeeze())
        return bitmap.transpose(_TURNS[raw.sizes.flip]) if raw.sizes.flip in _TURNS else bitmap
    except (rawpy.LibRawError, OSError, NotImplementedError):  # rawpy raises the last for Canon's H.265 previews
        return None
