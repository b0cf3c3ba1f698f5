"""Finding the images in a folder, and saying what was left out."""

import os
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path, PurePosixPath

from tagrel_index.errors import InputError
from tagrel_index.features.parts.files import reads_clips
from tagrel_index.formats.companions import INDEXED_SUFFIXES, VIDEO_SUFFIXES, Companions, Listing, is_file
from tagrel_index.formats.file_names import printable
from tagrel_index.formats.label_files import class_lists, flickr_documents, label_files
from tagrel_index.formats.live_photos import is_live_photo_clip

OTHER_FILES = "other files"

_LITTER = frozenset(
    {"@eadir", "@recycle", "#recycle", "#snapshot", "$recycle.bin", "__macosx", "system volume information"}
    | {"lost+found", "thumbs.db", "ehthumbs.db", "desktop.ini"}
)
_KEEP_OUT = frozenset({".nomedia", ".noimage"})
# Folders that Apple Photos, iPhoto, Aperture, Lightroom and Capture One manage, and fill with previews.
_APPLE_LIBRARIES = (".photoslibrary", ".photolibrary", ".migratedphotolibrary", ".aplibrary")
_LIBRARIES = (*_APPLE_LIBRARIES, ".lrlibrary", ".lrdata", ".cocatalog")
_ORIGINALS = ("originals", "masters")


@dataclass(frozen=True, slots=True)
class ImageFile:
    path: Path
    relative: str  # with forward slashes, composed (NFC), and always encodable
    size: int
    modified_ns: int
    beside: Companions


@dataclass
class Scan:
    """What a scan found. A place is the path of a file or a folder, relative to the scanned folder."""

    files: list[ImageFile] = field(default_factory=list)
    skipped: Counter[str] = field(default_factory=Counter)  # by reason
    others: list[Path] = field(default_factory=list)  # the OTHER_FILES, which belong with no image
    other_kinds: Counter[str] = field(default_factory=Counter)  # the suffixes of the OTHER_FILES
    folders: set[str] = field(default_factory=set)  # the places that were entered
    unreachable: set[str] = field(default_factory=set)  # the places that cannot be read; their images may still exist
    excluded: set[str] = field(default_factory=set)  # the places that were left out on purpose
    links: list[Path] = field(default_factory=list)  # the symbolic links among the images and folders that were taken

    def leave_out(self, place: str, reason: str) -> None:
        self.skipped[reason] += 1
        self.excluded.add(place)

    def cannot_reach(self, place: str, reason: str) -> None:
        self.skipped[reason] += 1
        self.unreachable.add(place)


def scan(folder: Path, exclude: Sequence[str] = ()) -> Scan:
    """Every image under a folder, by relative path. Links are followed, and each folder is entered once."""
    patterns = [_pattern(pattern) for pattern in exclude]
    found, entered = Scan(), set()
    pending, linked = [(folder.absolute() if patterns else folder, "")], list[tuple[Path, str]]()
    while pending or linked:
        # Links come last, so that a folder reached both ways keeps its real name.
        directory, place = (pending or linked).pop()
        try:
            status = directory.stat()
            if (status.st_dev, status.st_ino) in entered:
                found.skipped["links to folders already seen"] += 1
                continue
            entered.add((status.st_dev, status.st_ino))
            with os.scandir(directory) as listing:
                entries = sorted(listing, key=lambda entry: entry.name, reverse=True)
        except OSError as error:
            if not place:
                raise InputError(f"{printable(str(folder))}: cannot read the folder: {error.strerror}") from error
            found.cannot_reach(place, "unreadable folders")
            continue
        if place and any(entry.name.lower() in _KEEP_OUT for entry in entries):
            found.leave_out(place, "folders marked .nomedia or .noimage")
            continue
        found.folders.add(place)
        found.links += [directory] if place and directory.is_symlink() else []
        for entry, relative in _take_files(directory, place, entries, patterns, found):
            (linked if entry.is_symlink() else pending).append((Path(entry.path), relative))
    found.files.sort(key=lambda file: file.relative)
    _link_label_files(found)
    for path in found.others:
        found.skipped[OTHER_FILES] += 1
        found.other_kinds[printable(path.suffix.lower()) or "with no suffix"] += 1
    return found


def _link_label_files(found: Scan) -> None:
    """Move the files that hold an image's labels from the other files to its companions."""
    images, lists_of = [file.path for file in found.files], cache(class_lists)
    labels, documents = label_files(images, found.others), flickr_documents(images, found.others)
    taken = set(documents.values())
    for at, file in enumerate(found.files):
        own = (*labels.get(file.path, ()), *file.beside.texts)  # a.txt may hold tags, or YOLO's lines
        if own or file.path in documents:
            texts = [path for path in own if path.suffix.lower() == ".txt"]
            lists = lists_of(texts[0].parent) if texts else ()
            takeout = (documents[file.path],) if file.path in documents else file.beside.takeout
            found.files[at] = replace(file, beside=replace(file.beside, labels=own, class_lists=lists, takeout=takeout))
            taken.update(own, lists)
    found.others = [path for path in found.others if path not in taken and path.absolute() not in taken]


def in_photo_library(path: Path) -> bool:
    """Whether the path lies in a folder that a photo program manages, and that nothing else may write in."""
    return any(part.lower().endswith(_LIBRARIES) for part in Path(os.path.realpath(path)).parts)


def _take_files(
    directory: Path, place: str, entries: list[os.DirEntry[str]], patterns: list[str], found: Scan
) -> list[tuple[os.DirEntry[str], str]]:
    """Add one folder's images to the scan. Returns the subfolders to enter, each with its place."""
    listing = Listing(directory, (entry.name for entry in entries if is_file(entry)))
    is_library = Path(os.path.realpath(directory)).name.lower().endswith(_LIBRARIES)
    subfolders, images, others = [], dict[str, ImageFile](), []
    for entry in entries:
        path, relative = Path(entry.path), f"{place}/{printable(entry.name)}".removeprefix("/")
        try:
            if entry.name.startswith(".") or entry.name.lower() in _LITTER:
                found.skipped["hidden and system files"] += 1
            elif is_library and entry.name.lower() not in _ORIGINALS:
                found.leave_out(relative, "inner parts of photo libraries")
            elif _is_excluded(path, relative, patterns):
                found.leave_out(relative, "excluded files and folders")
            elif entry.is_dir():
                subfolders.append((entry, relative))
            elif not entry.is_file():
                found.cannot_reach(relative, "broken links and special files")
            elif path.suffix.lower() not in INDEXED_SUFFIXES:
                others.append(path)
            elif relative in images:
                found.skipped["names that differ only in Unicode form"] += 1
            else:
                status, beside = entry.stat(), listing.companions(entry.name)
                images[relative] = ImageFile(path, relative, status.st_size, status.st_mtime_ns, beside)
                found.links += [path] if entry.is_symlink() else []
        except OSError:
            found.cannot_reach(relative, "broken links and special files")
    companions = {path for image in images.values() for path in image.beside.files()}
    for image in images.values():
        if image.path in companions:
            found.skipped["raw files that are one photo with their JPEG"] += 1
        elif is_live_photo_clip(image.path, image.modified_ns, image.beside.siblings):
            found.skipped["clips that are one Live Photo with their still"] += 1
        elif image.path.suffix.lower() in VIDEO_SUFFIXES and not reads_clips():
            found.cannot_reach(image.relative, "clips, which need PyAV (pip install '.[video]')")
        else:
            found.files.append(image)
    found.others += [path for path in others if path not in companions and path.suffix.lower() != ".xmp"]
    return subfolders


def _pattern(given: str) -> str:
    if not PurePosixPath(given).parts:
        raise InputError(f"--exclude {given!r}: give a name or a pattern, such as drafts or '*.png'")
    return printable(given).casefold()


def _is_excluded(path: Path, relative: str, patterns: list[str]) -> bool:
    """A pattern matches the end of a path. With a leading slash, it starts at the imported folder or at `/`."""
    spellings = (f"/{relative}", printable(str(path)))
    return any(PurePosixPath(spelling.casefold()).match(pattern) for pattern in patterns for spelling in spellings)
