"""Whether a collection's pictures are too small to have parts worth looking at."""

from contextlib import suppress
from statistics import median

from sqlalchemy import Connection

from tagrel_index.errors import InputError
from tagrel_index.features.decoding import decode
from tagrel_index.features.parts.files import HEAD_BYTES, is_clip, is_pdf
from tagrel_index.pipeline import locations
from tagrel_index.store.inputs import images

LARGEST_THUMBNAIL = 192
"""Pixels along the longer side. The features without windows see 160 to 168, which is about all that it has."""
LOOKED_AT = 9


def are_thumbnails(db: Connection) -> bool:
    """Going by a few of the images that are there so far. With none to go by, they are not. Nor is a PDF or a clip."""
    sides = []
    for source in images.sources(db, images.sample_with_pixels(db, LOOKED_AT)):
        with suppress(InputError):  # the image's own job will report it
            content = images.content(db, source.id) if source.has_content else locations.read(db, source.uri or "")
            head, larger = content[:HEAD_BYTES], LARGEST_THUMBNAIL + 1
            sides.append(larger if is_pdf(head) or is_clip(head) else max(decode(content, larger).size))
    return bool(sides) and median(sides) <= LARGEST_THUMBNAIL
