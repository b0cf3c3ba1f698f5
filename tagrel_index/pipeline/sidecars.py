"""Giving results back as XMP sidecars beside the images."""

from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, Literal

from sqlalchemy import Connection

from tagrel_index.errors import InputError
from tagrel_index.formats.sidecars import remove_machine_tags, write_sidecar
from tagrel_index.pipeline.locations import allowed_path, local_path
from tagrel_index.store.database import stream

Naming = Literal["append", "replace"]

_PER_IMAGE = {
    "annotations": """
        select image_key, array_agg(tag order by rank) as content from tagrel.annotations a
        where not exists (
            select from tagrel._owner_tags u join tagrel.files f using (image_key)
            where u.image_key = a.image_key and u.tag = any (f.keywords) and u.name = tagrel.normalize_tag(a.tag))
        group by image_key
    """,
    "suspects": "select image_key, array_agg(tag order by tag) as content from tagrel.suspect_tags group by image_key",
    "scores": """
        select image_key, jsonb_object_agg(tag, round(probability::numeric, 4)) as content from tagrel.relevance
        where tag in (select tagrel.spelling(unnest(cast(:tags as text[])))) group by image_key
    """,
}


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

    return _for_each_file(db, _PER_IMAGE[what], tags, write, on_error)


def remove_sidecar_tags(db: Connection, on_error: Callable[[InputError], None]) -> Counter[str]:
    nothing = "select null::text as image_key, null as content"
    return _for_each_file(db, nothing, (), lambda path, _: remove_machine_tags(path), on_error)


def _for_each_file(
    db: Connection,
    contents: str,
    tags: Sequence[str],
    change: Callable[[Path, Any], bool],
    on_error: Callable[[InputError], None],
) -> Counter[str]:
    counts: Counter[str] = Counter()
    query = f"select uri, c.content from tagrel.images i left join ({contents}) c on c.image_key = i.key order by key"
    for image in stream(db, query, tags=list(tags)):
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
