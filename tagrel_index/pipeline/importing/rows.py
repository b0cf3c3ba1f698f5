"""Importing evidence and vectors. The caller's transaction makes an import all or nothing."""

import hashlib
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from sqlalchemy import Connection

from tagrel_index.errors import InputError
from tagrel_index.formats.image_names import Extent
from tagrel_index.formats.kinds import Record
from tagrel_index.formats.vectors import read_vectors
from tagrel_index.pipeline.importing.catalogue import follow_images
from tagrel_index.store.catalogue import giving
from tagrel_index.store.database import stored_settings
from tagrel_index.store.database.connection import lock
from tagrel_index.store.inputs import click_imports, feature_sets, image_matching, imports, judgment_imports
from tagrel_index.store.vocabulary import keyword_steps

OnBadRow = Callable[[InputError], None] | None
SHOWN_UNKNOWN = 20


@dataclass(frozen=True)
class Imported:
    read: int
    added: int
    unknown: int
    """Rows that were skipped because they match no one image."""
    repeated: int = 0
    """Rows that were left out only because they were imported before: clicks, and judgments corrected since."""
    by_ending: image_matching.ByEnding | None = None


def folder_of(path: str) -> Path | None:
    """The folder to which the names in a table may be relative. Standard input has none."""
    if path == "-":
        return None
    return Path(path).resolve() if Path(path).is_dir() else Path(path).parent.resolve()


def import_records(
    db: Connection,
    kind: str,
    records: Iterable[Record],
    folder: str | None = None,
    on_bad_row: OnBadRow = None,
    again: bool = False,
    beside: Path | None = None,
) -> Imported:
    """A name that fits an image of `folder` and one elsewhere means the first. `again` adds `repeated` rows too."""
    lock(db, "import")
    steps: dict[tuple[str, str], None] = {}

    def noting_steps() -> Iterator[Record]:
        for record in records:
            for step in record.hierarchy:
                steps[step] = None
            yield record

    read, digest = stage_records(db, kind, noting_steps(), folder, beside)
    unknown = _refuse_unmatched(db, read, on_bad_row)
    keyword_steps.add(db, steps)
    if kind == "clicks":
        added, repeated = click_imports.merge(db, digest, again)
    elif kind == "judgments":
        added, repeated = judgment_imports.merge(db, again)
    else:
        added, repeated = imports.merge(db, kind), 0
        giving.share_staged(db, kind)
    return Imported(read, added, unknown, repeated, image_matching.by_ending(db))


def stage_records(
    db: Connection, kind: str, records: Iterable[Record], folder: str | None = None, beside: Path | None = None
) -> tuple[int, str]:
    """Stage the rows and match their images. Returns their number, and a digest that ignores their order."""
    total, other_names = 0, dict[str, tuple[str, ...]]()

    def rows() -> Iterator[tuple[object, ...]]:
        nonlocal total
        for line, record in enumerate(records):
            if record.other_names:
                other_names[record.image] = record.other_names
            extras: tuple[object, ...] = ()
            if kind == "judgments":
                extras = record.reviewer, record.time, record.exported_id, record.box and f"{{{record.box}}}"
            elif kind == "clicks":
                extras = (record.time,)
                total += int.from_bytes(
                    hashlib.blake2b(repr((record.image, record.values)).encode(), digest_size=16).digest()
                )
            yield line, record.where, record.image, record.owner, *record.values, *extras

    read = imports.stage(db, kind, rows())
    image_matching.match_images(db, folder, beside=beside, other_names=other_names)
    return read, f"{total:x}"


def import_vectors(
    db: Connection, path: Path, keys: Path | None = None, folder: str | None = None, on_bad_row: OnBadRow = None
) -> Imported:
    lock(db, "import")
    target, chosen = feature_sets.newest(db), stored_settings.read(db).features
    in_use = target.name if target else chosen
    if in_use != "auto" and not feature_sets.is_from_user(in_use):
        raise InputError(
            f"{path}: this collection is described by {in_use}, and vectors of two kinds never mix. "
            "To switch it to your own, run `tagrel settings features vectors` first."
        )
    names: list[str] = []

    def vectors() -> Iterator[NDArray[np.float32]]:
        for name, vector in read_vectors(path, keys, on_bad_row, target.width if target else None):
            names.append(name)
            yield vector

    imports.stage_vectors(db, vectors())
    imports.stage(db, "vectors", ((line, f"{path}, key {name}", name, None) for line, name in enumerate(names)))
    # A name that fits no image becomes one, so a likeness of names must not put its vector on another.
    image_matching.match_images(db, folder, only_folder=folder is not None, least=Extent.KEY)
    created = imports.create_unmatched(db)
    unknown = _refuse_unmatched(db, len(names), on_bad_row)
    added = imports.merge(db, "vectors")
    if created:
        follow_images(db, folder)
    return Imported(len(names), added, unknown)


def _refuse_unmatched(db: Connection, read: int, on_bad_row: OnBadRow) -> int:
    unmatched = imports.unmatched(db, SHOWN_UNKNOWN)
    for row in unmatched:
        if not row.candidates:
            cause = "is not an imported image"
        elif len(row.candidates) == 1:
            cause = f"ends like {row.candidates[0]}, but so does a name of another folder in the same file"
        else:
            cause = f"fits several images ({', '.join(row.candidates)})"
        message = f"{row.place}: {row.image!r} {cause}"
        if on_bad_row is None:
            others = f" ({row.total:,} such rows in all)" if row.total > 1 else ""
            advice = "; --skip-bad-rows imports the rest" if row.total < read else ", since no row names one image"
            raise InputError(f"{message}{others}. Nothing was imported{advice}.")
        on_bad_row(InputError(message))
    return unmatched[0].total if unmatched else 0
