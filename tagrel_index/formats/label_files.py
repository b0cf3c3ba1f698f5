"""The files, often in other folders, that hold one image's labels: those of Pascal VOC, YOLO and Flickr."""

import os
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from tagrel_index.formats.file_names import caseless

YAML_SUFFIXES = (".yaml", ".yml")
FLICKR_DOCUMENT = re.compile(r"photo_(\d+)\.json", re.IGNORECASE)

_LABEL_FOLDERS = ("annotations", "labels", "annotation", "label", "xmls")
_IMAGE_FOLDERS = ("JPEGImages", "images", "Images", "imgs", "img")
_CLASS_LISTS = ("data.yaml", "dataset.yaml", "classes.txt", "obj.names", "_darknet.labels")
_FOLDERS_ABOVE = 3  # from `labels/train/part` to the top of its data set

Parts = tuple[str, ...]


def label_files(images: Sequence[Path], others: Sequence[Path]) -> dict[Path, list[Path]]:
    """Each image's .xml and .txt files among the others: beside it, or in a folder such as `Annotations` or `labels`.

    Several folders may have an image of the file's name. The nearest in layout takes it, and among equals none does.
    """
    by_folder: defaultdict[Parts, defaultdict[str, list[Path]]] = defaultdict(lambda: defaultdict(list))
    for file in others:
        if file.suffix.lower() in (".xml", ".txt"):
            by_folder[_parts(file.parent)][caseless(file.stem)].append(file)
    places: dict[Path, list[tuple[int, Parts]]] = {}
    claims = defaultdict(list)
    for image in images if by_folder else ():
        if image.parent not in places:
            places[image.parent] = [place for place in _label_folders(image.parent) if place[1] in by_folder]
        for distance, folder in places[image.parent]:
            for stem in (caseless(image.stem), caseless(image.name)):
                for file in by_folder[folder].get(stem, ()):
                    claims[file].append((distance, image))
    found = defaultdict(list)
    for file, claimants in claims.items():
        least = min(distance for distance, _ in claimants)
        nearest = {image for distance, image in claimants if distance == least}
        if len({image.parent for image in nearest}) == 1:
            for image in nearest:
                found[image].append(file)
    return found


def _label_folders(folder: Path) -> Iterator[tuple[int, Parts]]:
    """Where the labels of a folder's images may be, each with how far that is from the usual layouts."""
    parts = _parts(folder)
    yield 0, parts
    for at in range(1, len(parts) + 1):
        holds_images = at < len(parts) and parts[at] in map(caseless, _IMAGE_FOLDERS)
        for name in _LABEL_FOLDERS:
            yield 1, (*parts[:at], name, *parts[at:])
            yield 1 if holds_images else 2, (*parts[:at], name, *parts[at + 1 :])
            if holds_images:
                yield 3, (*parts[:at], name)


def image_of(label_file: Path) -> list[str]:
    """What the image of a label file may be called, without its suffix: by its whole path if that is known."""
    parts = label_file.resolve().with_suffix("").parts
    at = max((at for at, part in enumerate(parts[:-1]) if part.lower() in _LABEL_FOLDERS), default=None)
    if at is None:
        return [str(Path(*parts)), parts[-1]]
    mirrors = [Path(*parts[:at], name) for name in _IMAGE_FOLDERS]
    return [str(next(filter(Path.is_dir, mirrors), Path()).joinpath(*parts[at + 1 :])), parts[-1]]


def class_lists(folder: Path) -> tuple[Path, ...]:
    """The files that may name the classes of a folder's YOLO labels, the nearest and likeliest first."""
    found = []
    for place in (folder.absolute(), *folder.absolute().parents[:_FOLDERS_ABOVE]):
        with suppress(OSError):
            names = {name.lower(): name for name in sorted(os.listdir(place))}  # noqa: PTH208
            fitting = [*_CLASS_LISTS, *(name for name in names if name.endswith((*YAML_SUFFIXES, ".names")))]
            found += [place / names[name] for name in dict.fromkeys(fitting) if name in names]
    return tuple(filter(Path.is_file, found))


def flickr_documents(images: Sequence[Path], others: Sequence[Path]) -> dict[Path, Path]:
    """Flickr names a photo `TITLE_ID_o.jpg`, or with no title `ID_SECRET_o.jpg`, and its document `photo_ID.json`."""
    documents = {named[1]: file for file in others if (named := FLICKR_DOCUMENT.fullmatch(file.name))}
    found = {}
    for image in images if documents else ():
        words = image.stem.removesuffix("_o").split("_")
        if photo := next((word for word in (words[-1], words[0]) if word in documents), None):
            found[image] = documents[photo]
    return found


def _parts(folder: Path) -> Parts:
    return tuple(map(caseless, folder.parts))
