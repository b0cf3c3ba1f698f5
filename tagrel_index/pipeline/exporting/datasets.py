"""The annotations in the formats of labelling tools."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path, PurePosixPath
from tempfile import NamedTemporaryFile, TemporaryDirectory
from typing import Literal, TextIO

from sqlalchemy import Connection

from tagrel_index.boxes import Box
from tagrel_index.errors import InputError
from tagrel_index.formats.companions import IMAGE_SUFFIXES, INDEXED_SUFFIXES
from tagrel_index.formats.photos.embedded import read_embedded
from tagrel_index.formats.photos.frames import stored_frame
from tagrel_index.formats.tools import coco, cvat, fiftyone, label_studio, voc, yolo
from tagrel_index.formats.tools.labels import Mark, Picture
from tagrel_index.pipeline import locations
from tagrel_index.store.inputs import images, roots
from tagrel_index.store.results import annotations
from tagrel_index.store.results.annotations import Placed

_NO_IMAGE_FILES = tuple(INDEXED_SUFFIXES - IMAGE_SUFFIXES)
_DECIMALS = 4
_LONGEST_NAME = 250  # of a file, in bytes, with room for another suffix


@dataclass(frozen=True)
class Format:
    unboxed: Literal["beside boxes", "without boxes", "never"]
    """When it can hold an annotation that has no box."""
    states_sizes: bool = False
    names_by_stem: bool = False
    write: Callable[[list[Picture], TextIO], None] | None = None
    files: Callable[[list[Picture]], Iterator[tuple[str, str | Picture]]] | None = None
    """A format is either written to a stream, or is a folder of files."""


FORMATS = {
    "coco": Format("without boxes", states_sizes=True, write=coco.write),
    "cvat": Format("beside boxes", states_sizes=True, write=cvat.write),
    "fiftyone": Format("without boxes", names_by_stem=True, write=fiftyone.write),
    "label-studio": Format("beside boxes", write=label_studio.write),
    "voc": Format("beside boxes", states_sizes=True, names_by_stem=True, files=voc.files),
    "yolo": Format("never", names_by_stem=True, files=yolo.files),
}


class DatasetExport:
    """`counts` tells what was written and what was left out. An image that fails goes to `report`."""

    def __init__(
        self,
        db: Connection,
        form: str,
        report: Callable[[InputError], None],
        track: Callable[[list[list[Placed]]], Iterable[list[Placed]]] = iter,
    ) -> None:
        self._db, self._name, self._format, self._report, self._track = db, form, FORMATS[form], report, track
        self._originals: dict[str, Placed] = {}  # by the pictures' names
        self.counts = Counter[str]()

    def write(self, stream: TextIO, folder: Path | None, only_certified: bool, with_boxes: bool) -> None:
        if self._format.write:
            self._format.write(self._pictures(only_certified, with_boxes), stream)
            return
        assert self._format.files
        assert folder
        folder = folder.resolve()
        self._check_folder(folder)
        files = self._format.files(self._pictures(only_certified, with_boxes))
        try:
            # The folder appears whole or not at all.
            with TemporaryDirectory(dir=folder.parent, prefix=".tagrel-") as scratch:
                for name, content in files:
                    self._write_file(Path(scratch, "data", name), content)
                Path(scratch, "data").replace(folder)
        except OSError as error:
            raise InputError(f"--to {folder}: cannot write it: {error.strerror}") from error

    def _check_folder(self, folder: Path) -> None:
        if folder.exists() and any(folder.iterdir()):
            raise InputError(f"--to {folder}: the folder is not empty; give a new one")
        for root in roots.listed(self._db):
            if root.name and (top := locations.local_path(root.location)) and folder.is_relative_to(top):
                raise InputError(
                    f"--to {folder}: it lies in the imported folder {root.name}, where the next import would take "
                    "these annotations for owner tags; give a folder outside it"
                )

    def _pictures(self, only_certified: bool, with_boxes: bool) -> list[Picture]:
        every = list(annotations.placed(self._db, only_certified, with_boxes))
        rows = [row for row in every if not (row.is_paged or row.image_key.lower().endswith(_NO_IMAGE_FILES))]
        self.counts["of documents and clips"] = len(every) - len(rows)
        has_boxes = any(row.box for row in rows)
        if self._format.unboxed == "never" and not has_boxes:
            raise InputError(
                f"{self._name} holds only boxes, and no annotation has one. These formats hold the tags of whole "
                f"images: {', '.join(name for name, form in FORMATS.items() if form.unboxed != 'never')}"
            )
        kept = [row for row in rows if row.box or self._holds_unboxed(row.tag, has_boxes)]
        self.counts["left out"] = len(rows) - len(kept)
        prefix, taken, pictures = self._folder_prefix(rows), dict[str, str](), []
        for own in self._track([list(own) for _, own in groupby(kept, lambda row: row.image_id)]):
            marks = [_mark(row) for row in own]
            picture = Picture(own[0].image_key.removeprefix(prefix), own[0].uri, marks)
            try:
                if self._format.names_by_stem:
                    _claim_stem(picture.name, taken, is_path=self._format.files is not None)
                if self._format.states_sizes:
                    picture.size = _upright_size(self._content(own[0]))
                elif self._format.files:
                    self._content(own[0])  # an image that cannot be copied must not be listed
            except InputError as error:
                self.counts["failed"] += 1
                self._report(InputError(f"{own[0].image_key}: {error}"))
                continue
            pictures.append(picture)
            self._originals[picture.name] = own[0]
            self.counts.update(["images", *("boxes" if mark.box else "tags of whole images" for mark in marks)])
        return pictures

    def _holds_unboxed(self, tag: str, has_boxes: bool) -> bool:
        if self._format.unboxed == "beside boxes":
            return self._name != "voc" or voc.can_list(tag)
        return not has_boxes

    def _folder_prefix(self, rows: list[Placed]) -> str:
        """A tool knows an image by its path in its folder. Only those of several folders need their whole keys."""
        first_parts = {row.image_key.partition("/")[0] for row in rows}
        is_one_folder = len(first_parts) == 1 and roots.location_of(self._db, min(first_parts))
        return f"{min(first_parts)}/" if is_one_folder else ""

    def _content(self, row: Placed) -> bytes:
        content = images.content(self._db, row.image_id) or (row.uri and locations.read(self._db, row.uri))
        if not content:
            raise InputError(f"it has no file, and {self._name} needs one")
        return content

    def _write_file(self, path: Path, content: str | Picture) -> None:
        """Images are copied. Datumaro refuses links, and Ultralytics would repair a JPEG through one."""
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else self._content(self._originals[content.name]))


def _mark(row: Placed) -> Mark:
    """A model's word stays below 1, so that it is known for a prediction should the file be imported again."""
    most = 1 - 10**-_DECIMALS if row.source == "model" else 1
    return Mark(row.tag, round(min(row.probability, most), _DECIMALS), Box(*row.box) if row.box else None)


def _upright_size(content: bytes) -> tuple[int, int]:
    with NamedTemporaryFile() as file:
        file.write(content)
        file.flush()
        try:
            return stored_frame(Path(file.name), read_embedded(Path(file.name))).upright_size
        except InputError as error:
            raise InputError("the size of its picture cannot be read") from error


def _claim_stem(name: str, taken: dict[str, str], is_path: bool) -> None:
    parts = name.split("/")
    is_plain = name.isprintable() and all(part.strip(".") and len(part.encode()) <= _LONGEST_NAME for part in parts)
    if not PurePosixPath(name).name or (is_path and not is_plain):
        raise InputError("its key cannot be the path of a file")
    if (earlier := taken.setdefault(str(PurePosixPath(name).with_suffix("")), name)) != name:
        raise InputError(f"this format names an image without its suffix, and so cannot tell it from {earlier}")
