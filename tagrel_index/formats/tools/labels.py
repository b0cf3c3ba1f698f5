"""What every tool's file is read into, and what it is written from."""

import logging
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

from tagrel_index.boxes import Box
from tagrel_index.formats.file_names import printable
from tagrel_index.formats.image_names import is_address, without_upload_prefix
from tagrel_index.formats.kinds import Record
from tagrel_index.formats.options import ReadOptions
from tagrel_index.formats.tables import cells
from tagrel_index.limits import MAX_TAGS_PER_IMAGE

log = logging.getLogger(__name__)

Outline = Mapping[str, set[str]]
"""The keys that a JSON document begins with, under each path: `images.item` has those of a COCO file's images."""


class Label(NamedTuple):
    steps: tuple[Any, ...]  # the tag, after any that a taxonomy has above it; not yet checked
    confidence: Any = None  # only a model states one

    def is_certain(self) -> bool:
        return self.confidence is None or float(self.confidence) >= 1


@dataclass
class Labelled:
    where: str
    names: Sequence[Any]  # what the image may be called, the likeliest first
    labels: Sequence[Label]
    captions: Sequence[Any] = ()


class Mark(NamedTuple):
    """An annotation on its way out."""

    tag: str
    probability: float
    box: Box | None


@dataclass
class Picture:
    name: str  # its path in the imported folder, or else its key
    location: str | None
    marks: list[Mark]
    size: tuple[int, int] = (0, 0)  # upright, in pixels; it is only looked up for the formats that state it

    def pixels(self, box: Box) -> list[float]:
        """The box's left, top, right and bottom."""
        return [round(edge * side, 2) for edge, side in zip(box, self.size * 2, strict=True)]


def class_numbers(pictures: Iterable[Picture]) -> dict[str, int]:
    tags = sorted({mark.tag for picture in pictures for mark in picture.marks})
    return {tag: number for number, tag in enumerate(tags)}


def located(name: Any, folders: Iterable[Path]) -> list[Any]:
    """The image's whole path, if it lies in one of the folders where its tool keeps images, and then its name.

    The splits of a data set often repeat each other's file names, and only the path tells them apart.
    """
    for folder in folders if isinstance(name, str) else ():
        with suppress(OSError, ValueError):
            if (folder / name).is_file():
                return [printable(str(folder.resolve() / name)), name]
    return [name]


def label_records(kind: str, images: Iterable[Labelled], options: ReadOptions) -> Iterator[Record]:
    """Tags, captions, or judgments of yes. A label counts once, however many objects have it."""
    takes_predictions, predictions, example = options.columns.get("relevant") == "", 0, ""
    for image in images:
        keywords: list[tuple[str, ...]]
        try:
            if kind == "captions":
                keywords = [(cells.caption(_text(caption)),) for caption in image.captions]
            else:
                # A confidence of 0 is a person's word that the label is absent.
                stated = [label for label in image.labels if label.confidence is None or float(label.confidence) > 0]
                taken = [label for label in stated if takes_predictions or label.is_certain()]
                keywords = [tuple(cells.tag(_text(step)) for step in label.steps) for label in taken]
                if len(taken) < len(stated):
                    predictions, example = predictions + len(stated) - len(taken), example or image.where
            texts = list(dict.fromkeys(keyword[-1] for keyword in keywords if keyword and keyword[-1]))
            if not texts:
                continue
            if len(texts) > MAX_TAGS_PER_IMAGE:
                raise ValueError(f"the image has more than {MAX_TAGS_PER_IMAGE:,} tags")
            name, *others = [cells.image(_text(name)) for name in image.names]
        except (ValueError, TypeError) as error:
            options.refuse(image.where, error)
            continue
        others += [without_upload_prefix(one) for one in (name, *others) if not is_address(one)]
        other_names = tuple(other for other in dict.fromkeys(others) if other != name)
        steps = tuple((step, above) for keyword in keywords for above, step in pairwise(filter(None, keyword)))
        for place, text in enumerate(texts, 1):
            values = {"tags": (text, place), "judgments": (text, True), "captions": (text,)}[kind]
            yield Record(image.where, name, values, hierarchy=steps if kind == "tags" else (), other_names=other_names)
    if predictions:
        log.warning(
            "passed over %s labels with a confidence below 1, as a model's predictions (%s); "
            "--column relevant= takes them too",
            f"{predictions:,}",
            example,
        )


def _text(value: Any) -> str:
    if isinstance(value, dict | list):
        raise ValueError(f"expected a name, not {cells.shown(str(value))}")
    return "" if value is None else str(value)
