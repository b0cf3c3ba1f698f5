"""Finding the images in a folder, and the sidecars beside an image."""

import os
import unicodedata
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

from tagrel_index.errors import InputError

IMAGE_SUFFIXES = frozenset(
    {".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".apng", ".webp", ".tif", ".tiff", ".gif", ".bmp", ".avif"}
    | {".heic", ".heif", ".hif"}
)
_LITTER = frozenset(
    {"@eadir", "@recycle", "#recycle", "#snapshot", "$recycle.bin", "__macosx", "system volume information"}
    | {"lost+found", "thumbs.db", "ehthumbs.db", "desktop.ini"}
)


@dataclass(frozen=True, slots=True)
class ImageFile:
    path: Path
    relative: str  # with forward slashes, composed (NFC), and always encodable
    size: int
    modified_ns: int


@dataclass
class Scan:
    files: list[ImageFile] = field(default_factory=list)
    skipped: Counter[str] = field(default_factory=Counter)  # by reason
    unreadable: list[str] = field(default_factory=list)  # subfolders whose images are unseen, rather than gone


def scan(folder: Path) -> Scan:
    """Every image under a folder, by relative path. Links are followed, and each folder is entered once."""
    found, entered, names = Scan(), set(), set()
    pending, linked = [(folder, "")], list[tuple[Path, str]]()
    while pending or linked:
        # Links come last, so that a folder reached both ways keeps its real name.
        directory, prefix = (pending or linked).pop()
        try:
            status = directory.stat()
            if (status.st_dev, status.st_ino) in entered:
                found.skipped["links to folders already seen"] += 1
                continue
            entered.add((status.st_dev, status.st_ino))
            with os.scandir(directory) as listing:
                entries = sorted(listing, key=lambda entry: entry.name, reverse=True)
        except OSError as error:
            if not prefix:
                raise InputError(f"{printable(str(folder))}: cannot read the folder: {error.strerror}") from error
            found.skipped["unreadable folders"] += 1
            found.unreadable.append(prefix)
            continue
        for entry in entries:
            path, relative = Path(entry.path), prefix + printable(entry.name)
            try:
                if entry.name.startswith(".") or entry.name.lower() in _LITTER:
                    found.skipped["hidden and system files"] += 1
                elif entry.is_dir():
                    (linked if entry.is_symlink() else pending).append((path, relative + "/"))
                elif path.suffix.lower() == ".xmp":
                    pass  # part of its image
                elif path.suffix.lower() not in IMAGE_SUFFIXES:
                    found.skipped["other files"] += 1
                elif not entry.is_file():
                    found.skipped["broken links and special files"] += 1
                elif relative in names:
                    found.skipped["names that differ only in Unicode form"] += 1
                else:
                    status = entry.stat()
                    names.add(relative)
                    found.files.append(ImageFile(path, relative, status.st_size, status.st_mtime_ns))
            except OSError:
                found.skipped["broken links and special files"] += 1
    found.files.sort(key=lambda file: file.relative)
    return found


def sidecars(path: Path) -> list[Path]:
    """The XMP files that exist beside an image: `a.jpg.xmp` (digiKam, darktable, Immich), then `a.xmp` (Lightroom)."""
    found = []
    for stem in dict.fromkeys((path.name, path.stem)):
        spellings = (path.with_name(stem + suffix) for suffix in (".xmp", ".XMP"))
        found += [sidecar for sidecar in spellings if os.path.isfile(sidecar)][:1]  # noqa: PTH113 (long names raise)
    return found


def printable(name: str) -> str:
    """A file name as composed text. Bytes that are not UTF-8 become `\\xNN`, so that distinct names stay distinct."""
    return unicodedata.normalize("NFC", os.fsencode(name).decode("utf-8", "backslashreplace"))
