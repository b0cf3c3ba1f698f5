"""Pascal VOC: an XML file of objects for each image, and in ImageSets/Main a list of images for each class."""

import json
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path, PurePosixPath

from lxml import etree
from lxml.builder import E

from tagrel_index.errors import InputError
from tagrel_index.formats.label_files import image_of
from tagrel_index.formats.options import ReadOptions
from tagrel_index.formats.tables.markup import elements, is_top
from tagrel_index.formats.text import Source, open_lines
from tagrel_index.formats.tools.labels import Label, Labelled, Picture, class_numbers
from tagrel_index.formats.xmp.document import escaped, unescaped

_SPLIT = "default"  # CVAT's name for a data set that is not split
_LONGEST_FILE_NAME = 255


def fits(outline: list[str]) -> bool:
    return outline[:1] == ["annotation"]


def read(source: Source, options: ReadOptions) -> Iterator[Labelled]:
    """An object counts, and its parts do not. The file's own name comes before its `filename`, which is often stale."""
    labels, stated = [], []
    try:
        for element in elements(source, is_top):
            if element.tag == "filename" and element.text and element.text.strip():
                stated.append(element.text)
            elif element.tag == "object" and element.findtext("deleted") != "1":
                labels.append(Label((unescaped(element.findtext("name", "")),)))
    except InputError as error:  # the file is about one image, as a row is
        if options.on_bad_row is None:
            raise
        options.on_bad_row(error)
        return
    own = [] if source.name == "standard input" else image_of(Path(source.name))
    yield Labelled(source.name, [*own, *stated] or [""], labels)


def read_class_lists(files: Sequence[Path], options: ReadOptions) -> Iterator[Labelled]:
    """Each line of `cat_train.txt` has an image, and 1 if it shows a cat. `train.txt` lists the split."""
    lists = [file for file in files if file.parts[-3:-1] == ("ImageSets", "Main")]
    splits = sorted((file.stem for file in lists), key=len, reverse=True)
    for file in lists:
        if split := next((split for split in splits if file.stem.endswith(f"_{split}")), None):
            label = Label((file.stem.removesuffix(f"_{split}"),))
            with open_lines(str(file), options.encoding) as lines:
                for number, line in enumerate(lines, 1):
                    *name, verdict = line.rsplit(None, 1) or [""]
                    if name and verdict == "1":
                        yield Labelled(f"{file}, line {number}", name, [label])


def can_list(tag: str) -> bool:
    """Whether the tag can name a file in ImageSets/Main, which is where VOC keeps a label that has no box."""
    return "/" not in tag and tag.isprintable() and len(f"{tag}_{_SPLIT}.txt".encode()) <= _LONGEST_FILE_NAME


def files(pictures: list[Picture]) -> Iterator[tuple[str, str | Picture]]:
    """Each file of the data set by its path: a text, or a picture to copy."""
    showing = defaultdict(list)
    stems = [str(PurePosixPath(picture.name).with_suffix("")) for picture in pictures]
    for stem, picture in zip(stems, pictures, strict=True):
        size = E.size(E.width(str(picture.size[0])), E.height(str(picture.size[1])), E.depth("3"))
        root = E.annotation(E.folder(), E.filename(escaped(picture.name)), size, E.segmented("0"))
        for mark in picture.marks:
            if can_list(mark.tag):
                showing[mark.tag].append(stem)
            if mark.box:
                left, top, right, bottom = map(round, picture.pixels(mark.box))
                # VOC counts pixels from 1, and a box includes its last.
                edges = {"xmin": min(left + 1, right), "ymin": min(top + 1, bottom), "xmax": right, "ymax": bottom}
                box = E.bndbox(*(E(name, str(edge)) for name, edge in edges.items()))
                details = E.pose("Unspecified"), E.truncated("0"), E.difficult("0")
                root.append(E.object(E.name(escaped(mark.tag)), *details, box))
        yield f"Annotations/{stem}.xml", etree.tostring(root, encoding="unicode", pretty_print=True)
        yield f"JPEGImages/{picture.name}", picture
    yield f"ImageSets/Main/{_SPLIT}.txt", "".join(f"{stem}\n" for stem in stems)
    for tag, listed in showing.items():
        yield f"ImageSets/Main/{tag}_{_SPLIT}.txt", "".join(f"{stem}  1\n" for stem in listed)
    # CVAT and Datumaro know only VOC's own twenty classes without this.
    yield "dataset_meta.json", json.dumps({"labels": list(class_numbers(pictures))})
