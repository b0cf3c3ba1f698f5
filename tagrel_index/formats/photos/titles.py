"""The titles and descriptions that a person gave a photo."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from functools import partial
from pathlib import Path

from PIL.ExifTags import Base

from tagrel_index.formats.photos.embedded import Embedded
from tagrel_index.formats.xmp.document import Packet
from tagrel_index.limits import MAX_CAPTION_CHARACTERS

# Each kind of text: its XMP property, its IPTC field and its EXIF fields. The first that is filled is the newest.
_KINDS = (
    ("dc:title", 5, (Base.XPTitle,)),
    ("photoshop:Headline", 105, ()),
    ("dc:description", 120, (Base.ImageDescription, Base.XPSubject)),
)
# What cameras and programs write when nobody has written anything.
_BOILERPLATE = re.compile(
    r"(\w+ )*digital (still )?camera\W*|(sony )?dsc|<.*>|default|untitled|unspecified|none|dcim[\\/].*"
    r"|(created|processed) with .*|[a-z_]{0,5}[-_ ]?[\d_ -]{3,}|\S+\.(jpe?g|png|tiff?|heic|webp|dng)|\W*"
    r"|microsoft \w+ - .*|powerpoint presentation|.+\.(pdf|docx?|pptx?|xlsx?|odt|indd|qxd|dvi)",
    re.IGNORECASE,
)


def own_texts(sidecars: Sequence[Packet], embedded: Embedded) -> list[str]:
    """A sidecar's text replaces that of the same kind inside the image."""
    texts = []
    for name, iptc, exif in _KINDS:
        places = [packet.get(name) for packet in (*sidecars, embedded.packet)]
        places += [embedded.iptc.get(iptc, []), *([embedded.exif.get(tag, "")] for tag in exif)]
        texts += next((found for found in places if any(text.strip() for text in found)), [])
    camera = {str(embedded.exif.get(tag, "")).strip("\0 ").casefold() for tag in (Base.Make, Base.Model)}
    return [text for text in texts if text.strip().casefold() not in camera]


def usable_texts(texts: Iterable[str], image: Path) -> list[str]:
    """Each once, on one line and cut to the limit, without those that only name the camera or the file."""
    lines = (
        " ".join("".join(c if c.isprintable() else " " for c in text[:MAX_CAPTION_CHARACTERS]).split())
        for text in map(partial(unicodedata.normalize, "NFC"), texts)
    )
    return [line for line in dict.fromkeys(lines) if line != image.name and not _BOILERPLATE.fullmatch(line)]
