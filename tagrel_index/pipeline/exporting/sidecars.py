"""Giving results back as XMP sidecars beside the images."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache
from pathlib import Path

from sqlalchemy import Connection

from tagrel_index.errors import InputError
from tagrel_index.formats.companions import Companions, Listing
from tagrel_index.formats.folders import in_photo_library
from tagrel_index.formats.options import ReadOptions
from tagrel_index.formats.sidecars import Draft, Naming, remove_machine_tags
from tagrel_index.pipeline.locations import allowed_path, local_path
from tagrel_index.store import sidecar_contents
from tagrel_index.store.database import Row

_LISTINGS_KEPT = 64  # images come in the order of their keys, so a folder returns only after its subfolders


def export_sidecars(
    db: Connection, what: str, naming: Naming, on_error: Callable[[InputError], None], tags: Sequence[str] = ()
) -> Counter[str]:
    """Write `what` (annotations, suspects or scores), leaving the other two parts of each sidecar as they are."""

    def write(path: Path, beside: Companions, image: Row) -> str:
        if in_photo_library(path.parent):
            return "inside a photo library"
        draft = Draft.for_image(path, beside, naming, ReadOptions())
        if what == "annotations":
            changed = draft.save(tags=image.content or [])
        elif what == "suspects":
            changed = draft.save(suspects=image.content or [])
        else:
            changed = draft.save(scores=image.content or {})
        return "changed" if changed else "unchanged"

    return _for_each_file(db, sidecar_contents.by_image(db, what, tags), write, on_error)


def remove_sidecar_tags(db: Connection, on_error: Callable[[InputError], None]) -> Counter[str]:
    def remove(path: Path, beside: Companions, image: Row) -> str:
        return "changed" if remove_machine_tags(path, beside) else "unchanged"

    return _for_each_file(db, sidecar_contents.by_image(db, "nothing", ()), remove, on_error)


def _for_each_file(
    db: Connection,
    images: Iterable[Row],
    change: Callable[[Path, Companions, Row], str],
    on_error: Callable[[InputError], None],
) -> Counter[str]:
    counts: Counter[str] = Counter()
    listing = lru_cache(_LISTINGS_KEPT)(Listing.of)
    for image in images:
        path = local_path(image.uri or "")
        if path is None or not path.is_file():
            counts["without a file"] += 1
            continue
        try:
            # A writer chose the uri, so both the image and the sidecar's folder must lie under a root.
            allowed_path(db, path)
            allowed_path(db, path.parent)
            counts[change(path, listing(path.parent).companions(path.name), image)] += 1
        except InputError as error:
            counts["failed"] += 1
            on_error(error)
    return counts
