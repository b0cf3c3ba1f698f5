"""Bringing a folder's new, changed, moved and removed files into the database, with their keywords."""

import hashlib
import logging
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from sqlalchemy import Connection

from tagrel_index.errors import InputError
from tagrel_index.formats.folders import ImageFile, printable, scan, sidecars
from tagrel_index.formats.keywords import read_keywords
from tagrel_index.limits import MAX_KEY_BYTES
from tagrel_index.pipeline.locations import location_of, read_file
from tagrel_index.store import failures, images, roots
from tagrel_index.store import files as stored_files
from tagrel_index.store.database import lock
from tagrel_index.store.files import FileUpdate, KnownFile

log = logging.getLogger(__name__)

CHUNK_FILES = 2000
CHUNK_BYTES = 32 << 20


@dataclass(frozen=True)
class FolderOptions:
    name: str | None = None
    copy: bool = False
    prune: bool = False
    relocate: bool = False
    keywords: bool = True
    folder_tags: bool = False
    settle_seconds: float = 0
    """Set when a folder is watched: files that changed more recently may still be arriving, and wait."""


@dataclass
class FolderReport:
    name: str
    counts: Counter[str] = field(default_factory=Counter)  # new, changed, moved, unchanged, missing, removed
    skipped: Counter[str] = field(default_factory=Counter)


def import_folder(
    db: Connection,
    folder: Path,
    options: FolderOptions,
    track: Callable[[list[str]], Iterable[str]] = iter,
) -> FolderReport:
    """`track` wraps the keys to go through, to show progress."""
    root, found = folder.resolve(), scan(folder.resolve())
    lock(db, "import")
    report = FolderReport(_register(db, folder, options), skipped=found.skipped)
    files = {f"{report.name}/{file.relative}": file for file in found.files}
    for key in [key for key in files if len(key.encode()) > MAX_KEY_BYTES]:
        report.skipped[f"paths over {MAX_KEY_BYTES} bytes"] += 1
        del files[key]
    known = stored_files.known(db, report.name)
    unseen = tuple(f"{report.name}/{prefix}" for prefix in found.unreadable)
    missing = {key: row for key, row in known.items() if key not in files and not key.startswith(unseen)}
    unknown = files.keys() - known.keys()
    moved = _moves(missing, {key: files[key] for key in sorted(unknown - images.known(db, unknown))})
    images.rename(db, moved)
    known |= {new: missing.pop(old) for old, new in moved.items()}
    arrived = set(moved.values())

    def updates() -> Iterator[FileUpdate]:
        for key in track(list(files)):
            if 0 <= time.time() - files[key].modified_ns / 1e9 < options.settle_seconds:
                continue
            update = _update(key, files[key], known.get(key), options)
            outcome = "new" if key not in known else "moved" if key in arrived else "changed" if update else "unchanged"
            report.counts[outcome] += 1
            if update:
                if update.uri and not (real := files[key].path.resolve()).is_relative_to(root):
                    roots.allow(db, [location_of(real)])  # whoever imports a link means its target
                yield update

    for chunk in _chunks(updates()):
        stored_files.write(db, report.name, chunk)
    if not options.settle_seconds:
        failures.retry_folder(db, report.name)
    if options.prune and missing:
        if not files:
            raise InputError(f"{folder} holds no images; is its disk mounted? Nothing was removed.")
        images.delete(db, missing)
    report.counts["removed" if options.prune else "missing"] = len(missing)
    return report


def _register(db: Connection, folder: Path, options: FolderOptions) -> str:
    location = location_of(folder.resolve())
    current = roots.name_of(db, location)
    given = folder.name if folder.name not in ("", "..") else folder.resolve().name
    name = options.name or current or printable(given)
    if not name.strip() or "/" in name:
        raise InputError(f"{name!r} cannot start the images' keys; give --name a name without a slash")
    if current not in (None, name):
        raise InputError(f"{folder} is already imported under the name {current!r}")
    other = roots.location_of(db, name)
    if other not in (None, location) and not options.relocate:
        raise InputError(
            f"another folder called {name!r} is already imported ({other}). "
            "Give this one another with --name, or pass --relocate if it is the same folder in a new place."
        )
    roots.register(db, name, location)
    return name


def _stamp(file: ImageFile) -> str:
    return f"{file.size}:{file.modified_ns}"


def _moves(missing: Mapping[str, KnownFile], new: Mapping[str, ImageFile]) -> dict[str, str]:
    """The new key of each missing file that has the same bytes as a new one. Only files of its size are read."""
    by_size: defaultdict[int, list[KnownFile]] = defaultdict(list)
    for row in missing.values():
        by_size[int(row.stamp.partition(":")[0])].append(row)
    moved = {}
    for key, file in new.items():
        if candidates := by_size.get(file.size):
            with suppress(OSError), file.path.open("rb") as content:
                digest = hashlib.file_digest(content, "sha256").digest()
                # A file that was never described has no digest, and is known by its size and time.
                same = (
                    row
                    for row in candidates
                    if (digest == row.digest.tobytes() if row.digest else row.stamp == _stamp(file))
                )
                if twin := next(same, None):
                    moved[twin.key] = key
                    candidates.remove(twin)
    return moved


def _update(key: str, file: ImageFile, known: KnownFile | None, options: FolderOptions) -> FileUpdate | None:
    """None when the database has the file as it is."""
    beside = [f"{status.st_size}:{status.st_mtime_ns}" for status in map(Path.stat, sidecars(file.path))]
    keyword_stamp = repr((beside, file.relative if options.folder_tags else None)) if options.keywords else ""
    copy = options.copy or (known is not None and known.copied)
    uri = location_of(file.path)
    if known and (known.stamp, known.keyword_stamp, known.uri, known.copied) == (
        _stamp(file),
        keyword_stamp,
        uri,
        copy,
    ):
        return None
    content, tags, owner = None, None, None
    if copy:
        with suppress(OSError, InputError):  # the worker will try the location, and name the cause
            content = read_file(file.path)
    if options.keywords:
        try:
            keywords = read_keywords(file.path, file.relative.split("/")[:-1] if options.folder_tags else ())
            tags, owner = keywords.tags, keywords.owner
        except InputError as error:
            log.warning("%s; the image is indexed without these keywords", error)
    return FileUpdate(key, uri, content, _stamp(file), keyword_stamp, tags, owner)


def _chunks(updates: Iterable[FileUpdate]) -> Iterator[list[FileUpdate]]:
    chunk: list[FileUpdate] = []
    size = 0
    for update in updates:
        chunk.append(update)
        size += len(update.content or b"")
        if len(chunk) >= CHUNK_FILES or size >= CHUNK_BYTES:
            yield chunk
            chunk, size = [], 0
    if chunk:
        yield chunk
