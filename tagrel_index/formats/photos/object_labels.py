"""The tags that an image's own Pascal VOC or YOLO file gives it."""

import logging
from functools import cache
from pathlib import Path

from tagrel_index.formats.companions import Companions
from tagrel_index.formats.options import ReadOptions
from tagrel_index.formats.tables.markup import outline
from tagrel_index.formats.text import open_source
from tagrel_index.formats.tools import voc, yolo
from tagrel_index.formats.tools.labels import Label

log = logging.getLogger(__name__)


def object_tags(beside: Companions, options: ReadOptions) -> list[str]:
    """A detector's predictions give none. Raises InputError for a broken file."""
    tags = []
    for file in beside.labels:
        for label in _labels(file, beside, options):
            if label.is_certain() or options.columns.get("relevant") == "":
                tags.append(label.steps[-1])
            else:
                _warn_once(f"{file.parent}: passing over labels with a confidence below 1, as a model's predictions")
    return tags


def _labels(file: Path, beside: Companions, options: ReadOptions) -> list[Label]:
    if file.suffix.lower() == ".txt":
        try:
            return yolo.labels_in(file, beside.class_lists, options.encoding)
        except yolo.NoClassNamesError as error:
            _warn_once(str(error))
            return []
    with open_source(str(file)) as source:
        images = voc.read(source, options) if voc.fits(outline(source.head)) else ()
        return [label for image in images for label in image.labels]


@cache
def _warn_once(message: str) -> None:
    log.warning("%s", message)
