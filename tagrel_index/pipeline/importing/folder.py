"""Bringing a folder's new, changed, moved and removed files into the database, with their keywords."""

import logging
import time
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from sqlalchemy import Connection

from tagrel_index.errors import InputError
from tagrel_index.formats.file_names import printable
from tagrel_index.formats.folders import ImageFile, scan
from tagrel_index.formats.options import ReadOptions
from tagrel_index.formats.photos.keywords import Keywords, file_keywords
from tagrel_index.limits import MAX_KEY_BYTES
from tagrel_index.pipeline.importing.catalogue import follow_images
from tagrel_index.pipeline.importing.moves import Track, find_moves, stamp
from tagrel_index.pipeline.importing.pruning import Doubtful, prune, sort_absent, within_reach
from tagrel_index.pipeline.locations import location_of, read_file
from tagrel_index.store.database.connection import lock
from tagrel_index.store.inputs import files as stored_files
from tagrel_index.store.inputs import images, roots, sidecar_rejections
from tagrel_index.store.inputs.files import FileUpdate, KnownFile
from tagrel_index.store.inputs.roots import Choices
from tagrel_index.store.inputs.sidecar_rejections import Removals, Seen
from tagrel_index.store.jobs import failures
from tagrel_index.store.vocabulary import keyword_steps

log = logging.getLogger(__name__)

CHUNK_FILES = 2000
CHUNK_BYTES = 32 << 20
READER_VERSION = 5  # raise it when files give other keywords or titles than before, so that each is read once more


@dataclass(frozen=True)
class FolderOptions:
    """Where a choice is None, the folder keeps the one that it had."""

    name: str | None = None
    copy: bool | None = None
    prune: bool = False
    relocate: bool = False
    keywords: bool | None = None
    folder_tags: bool | None = None
    exclude: tuple[str, ...] = ()
    """Patterns to add to the folder's exclusions."""
    include: tuple[str, ...] = ()
    """Patterns to take out of them."""
    encoding: str | None = None
    list_separator: str | None = None
    yes: bool = False
    """With `prune`: delete judgments in bulk without asking."""
    settle_seconds: float = 0
    """Set when a folder is watched: files that changed more recently may still be arriving, and wait."""


@dataclass
class FolderReport:
    name: str
    choices: Choices
    counts: Counter[str] = field(default_factory=Counter)  # of images: new, changed, moved, unchanged, missing, ...
    skipped: Counter[str] = field(default_factory=Counter)  # by reason
    other_kinds: Counter[str] = field(default_factory=Counter)  # the suffixes of skipped files that are no images
    offline: list[str] = field(default_factory=list)  # the folders and links whose images were kept unseen
    doubtful: Doubtful | None = None  # what `prune` has not removed, for want of a yes
    removals: Removals = field(default_factory=Removals)  # of machine tags from sidecars
    catalogued: int = 0  # the new images for which the catalogue was waiting


class _Read(NamedTuple):
    update: FileUpdate
    keywords: Keywords | None  # None when they were not wanted, or could not be read


def import_folder(
    db: Connection, folder: Path, options: FolderOptions, track: Track = lambda activity, keys: keys
) -> FolderReport:
    """`track` is given each activity and the keys that it goes through, to show progress."""
    lock(db, "import")
    name = _name(db, folder, options)
    chosen = _choices(roots.choices(db, name), folder, options)
    reading = ReadOptions(
        encoding=chosen.encoding, list_separator=chosen.list_separator, folder_tags=chosen.folder_tags
    )
    found = scan(folder.resolve(), chosen.exclude)
    roots.register(db, name, location_of(folder.resolve()), chosen)
    report = FolderReport(name, chosen, skipped=found.skipped, other_kinds=found.other_kinds)
    roots.allow(db, [location_of(link.resolve()) for link in found.links])  # whoever imports a link means its target
    files = {f"{report.name}/{file.relative}": file for file in found.files}
    for key in [key for key in files if len(key.encode()) > MAX_KEY_BYTES]:
        report.skipped[f"paths over {MAX_KEY_BYTES} bytes"] += 1
        del files[key]
    known = stored_files.known(db, report.name)
    missing = {key: row for key, row in known.items() if key not in files}
    unknown = files.keys() - known.keys()
    left = {key: row for key, row in missing.items() if within_reach(report.name, key, found)}
    moved = find_moves(db, left, {key: files[key] for key in sorted(unknown - images.known(db, unknown))}, track)
    images.rename(db, moved)
    known |= {new: missing.pop(old) for old, new in moved.items()}
    arrived = set(moved.values())

    def updates() -> Iterator[_Read]:
        for key in track("Reading files", list(files)):
            if 0 <= time.time() - files[key].modified_ns / 1e9 < options.settle_seconds:
                continue
            read = _read(key, files[key], known.get(key), chosen, reading)
            report.counts["moved" if key in arrived else _outcome(known.get(key), read)] += 1
            if read:
                yield read

    noticed = 0
    for chunk in _chunks(updates()):
        stored_files.write(db, report.name, [update for update, _ in chunk])
        read = {update.key: keywords for update, keywords in chunk if keywords}
        keyword_steps.add(db, (step for keywords in read.values() for step in keywords.hierarchy))
        seen = [Seen(key, words.rejected, words.present, words.machine_tags) for key, words in read.items()]
        noticed += sidecar_rejections.follow(db, seen)
    # An editor may take several scans of a watched folder to save its sidecars, and they have to be counted together.
    if not (options.settle_seconds and noticed):
        report.removals = sidecar_rejections.settle(db)
    if not options.settle_seconds:
        failures.retry_folder(db, report.name)

    absent = sort_absent(report.name, missing, found)
    if options.prune and report.name in absent.offline:
        raise InputError(f"{folder} holds no images; is its disk mounted? Nothing was removed.")
    report.offline = sorted(absent.offline)
    report.counts["offline"] = sum(map(len, absent.offline.values()))
    report.doubtful = prune(db, absent, options.yes) if options.prune else None
    if options.prune and not report.doubtful:
        report.counts["removed"] = len(absent.gone) + len(absent.excluded)
    else:
        report.counts.update(missing=len(absent.gone), excluded=len(absent.excluded))
    if report.counts["new"] or report.counts["removed"] or moved:  # a removed file may have left a copy
        report.catalogued = follow_images(db, report.name)
    return report


def _choices(before: Choices, folder: Path, options: FolderOptions) -> Choices:
    """Exclusions add up, so that leaving out one more folder never lets in another."""
    added, taken_back = (
        [_anchored(pattern, folder) for pattern in some] for some in (options.exclude, options.include)
    )
    given = {name: value for name in Choices._fields if (value := getattr(options, name)) is not None}
    given["exclude"] = [pattern for pattern in dict.fromkeys([*before.exclude, *added]) if pattern not in taken_back]
    after = before._replace(**given)
    return after._replace(encoding=after.encoding or None, list_separator=after.list_separator or None)


def _anchored(pattern: str, folder: Path) -> str:
    """A whole path is remembered from the folder on, so that it still holds when the folder has moved."""
    for top in (folder.absolute(), folder.resolve()):
        if top in Path(pattern).parents:
            return printable(f"/{Path(pattern).relative_to(top).as_posix()}")
    return printable(pattern)


def _name(db: Connection, folder: Path, options: FolderOptions) -> str:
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
    return name


def _keyword_stamp(file: ImageFile, reading: ReadOptions) -> str:
    """Changes whenever the image's keywords may have, for a reason outside the image's own file."""
    beside = []
    for path in file.beside.files():
        with suppress(OSError):  # it has gone since the scan
            status = path.stat()
            beside.append(f"{status.st_size}:{status.st_mtime_ns}")
    place = file.relative if reading.folder_tags else None
    return repr((READER_VERSION, beside, place, reading.encoding, reading.list_separator))


def _read(key: str, file: ImageFile, known: KnownFile | None, chosen: Choices, reading: ReadOptions) -> _Read | None:
    """None when the database has the file as it is."""
    keyword_stamp = _keyword_stamp(file, reading) if chosen.keywords else ""
    copy = chosen.copy or (known is not None and known.copied)
    uri = location_of(file.path)
    if known and (known.stamp, known.keyword_stamp, known.uri, known.copied) == (stamp(file), keyword_stamp, uri, copy):
        return None
    content, keywords = None, None
    if copy:
        with suppress(OSError, InputError):  # the worker will try the location, and name the cause
            content = read_file(file.path)
    if chosen.keywords:
        try:
            keywords = file_keywords(file, reading)
        except InputError as error:
            log.warning("%s; the image is indexed without these keywords", error)
    tags, owner, texts = (keywords.with_parents, keywords.owner, keywords.captions) if keywords else (None, None, None)
    return _Read(FileUpdate(key, uri, content, stamp(file), keyword_stamp, tags, owner, texts), keywords)


def _outcome(known: KnownFile | None, read: _Read | None) -> str:
    """A photo whose sidecar was only rewritten, as by an export, has not changed."""
    if known is None:
        return "new"
    if read is None:
        return "unchanged"
    update = read.update
    same_file = (known.stamp, known.uri, known.copied) == (update.stamp, update.uri, update.content is not None)
    same_keywords = update.keywords is None or set(update.keywords) == set(known.keywords)
    return "unchanged" if same_file and same_keywords else "changed"


def _chunks(files: Iterable[_Read]) -> Iterator[list[_Read]]:
    chunk: list[_Read] = []
    size = 0
    for read in files:
        chunk.append(read)
        size += len(read.update.content or b"")
        if len(chunk) >= CHUNK_FILES or size >= CHUNK_BYTES:
            yield chunk
            chunk, size = [], 0
    if chunk:
        yield chunk
