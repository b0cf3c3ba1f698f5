"""Giving results back as XMP sidecars beside the images."""

from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, Literal

from sqlalchemy import Connection

from tagrel_index.errors import InputError
from tagrel_index.formats.sidecars import remove_machine_tags, write_sidecar
from tagrel_index.pipeline.locations import allowed_path, local_path
from tagrel_index.store import sidecar_contents

Naming = Literal["append", "replace"]


def export_sidecars(
    db: Connection, what: str, naming: Naming, on_error: Callable[[InputError], None], tags: Sequence[str] = ()
) -> Counter[str]:
    """Write `what` (annotations, suspects or scores), leaving the other two parts of each sidecar as they are."""

    def write(path: Path, content: Any) -> bool:
        if what == "annotations":
            return write_sidecar(path, content or [], naming) is not None
        if what == "suspects":
            return write_sidecar(path, None, naming, suspects=content or []) is not None
        return write_sidecar(path, None, naming, scores=content or {}) is not None

    return _for_each_file(db, what, tags, write, on_error)


def remove_sidecar_tags(db: Connection, on_error: Callable[[InputError], None]) -> Counter[str]:
    return _for_each_file(db, "nothing", (), lambda path, _: remove_machine_tags(path), on_error)


def _for_each_file(
    db: Connection,
    what: str,
    tags: Sequence[str],
    change: Callable[[Path, Any], bool],
    on_error: Callable[[InputError], None],
) -> Counter[str]:
    counts: Counter[str] = Counter()
    for image in sidecar_contents.by_image(db, what, tags):
        path = local_path(image.uri or "")
        if path is None or not path.is_file():
            counts["without a file"] += 1
            continue
        try:
            # A writer chose the uri, so both the image and the sidecar's folder must lie under a root.
            allowed_path(db, path)
            allowed_path(db, path.parent)
            counts["changed" if change(path, image.content) else "unchanged"] += 1
        except InputError as error:
            counts["failed"] += 1
            on_error(error)
    return counts
