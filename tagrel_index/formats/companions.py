"""The files that belong with an image by their names: its sidecars, its tag files, and the raw file of the shot."""

import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from pathlib import Path

from tagrel_index.errors import InputError
from tagrel_index.formats.file_names import caseless


def _suffixes(names: str) -> frozenset[str]:
    return frozenset(f".{name}" for name in names.split())


CAMERA_SUFFIXES = _suffixes("jpg jpeg jpe heic heif hif")  # what a camera saves beside a raw file
RAW_SUFFIXES = _suffixes(
    "3fr arw cr2 cr3 crw dcr dng erf fff iiq k25 kdc mef mos mrw nef nrw orf ori pef raf raw rw2 rwl sr2 srf srw x3f"
)
IMAGE_SUFFIXES = CAMERA_SUFFIXES | RAW_SUFFIXES | _suffixes("jfif png apng webp tif tiff gif bmp avif jxl")
VIDEO_SUFFIXES = _suffixes("3g2 3gp avi flv insv m2ts m4v mkv mod mov mp4 mpeg mpg mts mxf ogv webm wmv")
INDEXED_SUFFIXES = IMAGE_SUFFIXES | VIDEO_SUFFIXES | {".pdf"}

_TAKEOUT_NAME_LENGTH = 46  # Google cuts a name here, before it adds the copy's number and .json
# What Google adds to the name of an edited copy, in the account's language, or to that of a creation of its own.
_TAKEOUT_EDITS = (
    "edited|bearbeitet|modifié|modificato|editado|editada|ha editado|editat|bewerkt|edytowane|redigeret|redigert"
    "|redigerad|muokattu|upraveno|upravené|szerkesztett|düzenlendi|изменено|измененный|編集済み|已修改|编辑|편집됨|수정됨"
    "|effects|smile|mix|motion|animation|collage|pano"
)
# The name of a photo, then the mark of an edited version, and the number of a second photo of that name.
_TAKEOUT_STEM = re.compile(rf"(.*?)(?:-(?:{_TAKEOUT_EDITS}))?(\(\d+\))?", re.DOTALL | re.IGNORECASE)


@dataclass(frozen=True, slots=True)
class Companions:
    sidecars: tuple[Path, ...]  # a.jpg.xmp (digiKam, darktable, Immich), then a.xmp (Lightroom)
    texts: tuple[Path, ...]  # a.jpg.txt and a.txt
    takeout: tuple[Path, ...]  # the JSON of Google Takeout, a downloader or Flickr's export
    siblings: tuple[Path, ...]  # the other images, videos and PDFs of the same stem, which may own a.xmp
    raws: tuple["tuple[Path, Companions]", ...]  # for a JPEG or HEIF, the raw files of the same shot
    labels: tuple[Path, ...] = ()  # Pascal VOC's and YOLO's, which only a scan of the whole folder finds
    class_lists: tuple[Path, ...] = ()  # what may name YOLO's classes

    def files(self) -> list[Path]:
        """Every file besides the image itself that may hold its keywords."""
        of_raws = [path for raw, beside in self.raws for path in (raw, *beside.files())]
        return [*self.sidecars, *self.texts, *self.takeout, *self.labels, *self.class_lists, *of_raws]


class Listing:
    """The files of one folder, listed once for all its images, because asking a NAS for each name is slow."""

    def __init__(self, folder: Path, names: Iterable[str]) -> None:
        self._folder, self._names = folder, set(names)
        self._by_stem: defaultdict[str, list[str]] = defaultdict(list)
        for name in sorted(self._names):
            self._by_stem[caseless(_split(name)[0])].append(name)

    @classmethod
    def of(cls, folder: Path) -> "Listing":
        try:
            with os.scandir(folder) as entries:
                return cls(folder, [entry.name for entry in entries if is_file(entry)])
        except OSError as error:
            raise InputError(f"{folder}: cannot read the folder: {error.strerror}") from error

    def companions(self, name: str) -> Companions:
        stem, suffix = _split(name)
        raws = self._named(stem, RAW_SUFFIXES) if suffix in CAMERA_SUFFIXES else []
        siblings = self._named(stem, INDEXED_SUFFIXES)
        return Companions(
            sidecars=self._either_way(name, ".xmp"),
            texts=() if suffix == ".pdf" else self._either_way(name, ".txt"),  # beside a PDF, that is its own text
            takeout=tuple(path for title in _takeout_stems(name) for path in self._named(title, [".json"]))[:1],
            siblings=tuple(path for path in siblings if path.name != name),
            raws=tuple((raw, self.companions(raw.name)) for raw in raws),
        )

    def _named(self, stem: str, suffixes: Collection[str]) -> list[Path]:
        return [self._folder / name for name in self._by_stem.get(caseless(stem), ()) if _split(name)[1] in suffixes]

    def _either_way(self, name: str, suffix: str) -> tuple[Path, ...]:
        """The files named like `a.jpg.xmp` and like `a.xmp`.

        A name in another letter case counts too, unless it exactly matches another file, as `A.JPG.xmp` does `A.JPG`.
        """
        found = []
        for stem in dict.fromkeys((name, _split(name)[0])):
            spellings = sorted(self._named(stem, [suffix]), key=lambda path: (path.stem != stem, path.suffix != suffix))
            found += [path for path in spellings if path.stem == stem or path.stem not in self._names][:1]
        return tuple(found)


def companions_of(image: Path) -> Companions:
    return Listing.of(image.parent).companions(image.name)


def is_raw(path: Path) -> bool:
    return path.suffix.lower() in RAW_SUFFIXES


def is_file(entry: os.DirEntry[str]) -> bool:
    try:
        return entry.is_file()
    except OSError:  # a link to itself, or to a disk that does not answer
        return False


def _takeout_stems(name: str) -> list[str]:
    """What Google may have called the image's JSON file, less its suffix; the newer form first."""
    name = unicodedata.normalize("NFC", name)
    stem, dot, suffix = name.rpartition(".")
    titles, original, number = [(name, "")], stem, ""
    # An edit of an edit, such as a-EFFECTS-edited.jpg, takes the document of the nearest version that has one.
    while (parts := _TAKEOUT_STEM.fullmatch(original)) and parts[1] != original and not (number and parts[2]):
        number = parts[2] or number
        titles += [(original.removesuffix(number) + dot + suffix, number), (parts[1] + dot + suffix, number)]
        original = parts[1]
    endings = (".supplemental-metadata", "")
    cut = [(title + ending)[:_TAKEOUT_NAME_LENGTH] + number for title, number in titles for ending in endings]
    return [name + endings[0], *cut, name, stem]


def _split(name: str) -> tuple[str, str]:
    stem, dot, suffix = name.rpartition(".")
    return (stem, dot + suffix.lower()) if dot else (name, "")
