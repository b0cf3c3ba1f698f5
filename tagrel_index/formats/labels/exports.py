"""The tags in an unpacked export: in and beside its images, and in the files of labelling tools, shops and Flickr."""

import logging
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path

from tagrel_index.errors import InputError
from tagrel_index.formats.file_names import printable
from tagrel_index.formats.folders import scan
from tagrel_index.formats.kinds import Record
from tagrel_index.formats.label_files import FLICKR_DOCUMENT, class_lists, image_of
from tagrel_index.formats.options import ReadOptions
from tagrel_index.formats.photos.keywords import keyword_records
from tagrel_index.formats.photos.loose_tags import document_tags, takeout_document
from tagrel_index.formats.tables.containers import container_of, tables_of
from tagrel_index.formats.tables.products import product_layout
from tagrel_index.formats.tables.rows import NoColumnsError
from tagrel_index.formats.text import open_source
from tagrel_index.formats.tools import label_studio, voc, yolo
from tagrel_index.formats.tools.labels import Label, Labelled, label_records, located
from tagrel_index.formats.tools.recognition import tool_of

log = logging.getLogger(__name__)

_MAY_HOLD_TAGS = re.compile(r".*\.(json|xml|csv|tsv)(\.gz)?", re.IGNORECASE)
# The tables that Hugging Face, Roboflow and FiftyOne put beside the images of a split.
_SPLIT_TABLES = ("metadata.jsonl", "metadata.csv", "_classes.csv", "_annotations.csv", "labels.csv")


def export_records(
    folder: Path, options: ReadOptions, file_records: Callable[[Path], Iterator[Record]]
) -> Iterator[Record]:
    """Other tables in the folder are left alone, since they may be about anything."""
    found = scan(folder, options.exclude)
    yield from keyword_records(found.files, options)
    others, is_export = sorted(found.others), False
    for record in label_records("tags", _without_images(others, options), options):
        is_export = True
        yield record
    for file in others:
        if file.name.lower() in _SPLIT_TABLES:
            is_export = True
            yield from _of_split(file_records(file), file.parent)
        elif _is_export(file, options):
            is_export = True
            yield from file_records(file)
    if not (found.files or is_export):
        raise InputError(
            f"{printable(str(folder))}: the folder has no images, and no labels of a known tool; "
            "to read a table, give its file"
        )


def _of_split(records: Iterator[Record], folder: Path) -> Iterator[Record]:
    """The splits repeat each other's file names, so each image is named by its whole path first."""
    place = cache(lambda name: located(name, [folder, folder / "data"]))
    try:
        for record in records:
            record.image, *other_names = place(record.image)
            record.other_names = tuple(other_names)
            yield record
    except NoColumnsError as error:  # any folder of photos may have a metadata.csv
        log.warning("passing over %s", error)


def yolo_records(description: Path, options: ReadOptions) -> Iterator[Record]:
    """The data set in the folder of its `data.yaml`."""
    if not yolo.class_names(description, options.encoding):
        raise InputError(f"{description}: a YAML file is read as a YOLO data set's, but this one has no `names`")
    found = scan(description.parent, options.exclude)
    of_images = [file for image in found.files for file in image.beside.labels]
    images = list(_yolo(sorted({*of_images, *found.others}), lambda folder: (description,), options))
    if not any(image.labels for image in images):
        raise InputError(f"{description}: no YOLO labels lie in its folder or below; give the folder that has them")
    return label_records("tags", images, options)


def _without_images(files: Sequence[Path], options: ReadOptions) -> Iterator[Labelled]:
    """The labels that are kept image by image or class by class, and that no image of the folder has taken."""
    yield from _yolo(files, cache(class_lists), options)
    yield from voc.read_class_lists(files, options)
    for file in files:
        if named := FLICKR_DOCUMENT.fullmatch(file.name):
            labels = [Label((tag,)) for tag in document_tags(takeout_document(file))]
            yield Labelled(printable(str(file)), [named[1]], labels)


def _yolo(
    files: Sequence[Path], lists_of: Callable[[Path], Sequence[Path]], options: ReadOptions
) -> Iterator[Labelled]:
    for file in files:
        if file.suffix.lower() == ".txt":
            try:
                labels = yolo.labels_in(file, lists_of(file.parent), options.encoding)
            except InputError as error:
                if options.on_bad_row is None or isinstance(error, yolo.NoClassNamesError):
                    raise
                options.on_bad_row(error)
            else:
                yield Labelled(printable(str(file)), image_of(file), labels)


def _is_export(file: Path, options: ReadOptions) -> bool:
    if not _MAY_HOLD_TAGS.fullmatch(file.name) or FLICKR_DOCUMENT.fullmatch(file.name):
        return False
    quiet = ReadOptions(encoding=options.encoding, on_bad_row=lambda error: None)
    with suppress(InputError), open_source(str(file)) as source:
        container = container_of(source, quiet)
        if tool_of(source, container, quiet):
            return True
        for table in next(tables_of(source, quiet), []) if container != "json" else []:
            layout = product_layout(table, quiet)
            if (layout and layout.holds("tags")) or label_studio.read_table(table, quiet):
                return True
    return False
