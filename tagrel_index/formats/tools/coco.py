"""COCO's JSON: images, annotations and categories, joined by their ids. Its captions and panoptic files too."""

import json
from collections import defaultdict
from collections.abc import Iterator
from itertools import groupby
from pathlib import Path
from typing import Any, TextIO

import ijson

from tagrel_index.errors import InputError
from tagrel_index.formats.options import ReadOptions
from tagrel_index.formats.tables.documents import json_events
from tagrel_index.formats.tables.headers import NAMES, folded
from tagrel_index.formats.text import Source, as_text
from tagrel_index.formats.tools.labels import Label, Labelled, Outline, Picture, class_numbers, located


def fits(outline: Outline, options: ReadOptions) -> bool:
    """Only the first of its lists may be in the outline. Records that name their own tags are a plain table."""
    top, images, annotations = outline[""], outline["images.item"], outline["annotations.item"]
    if {"images", "annotations", "categories"} <= top:
        return True
    own_columns = {*NAMES["tag"], *NAMES["text"], *map(folded, options.columns.values())} - {"", "filename", "id"}
    if own_columns.intersection(map(folded, images)):
        return False
    if "image_id" in annotations:
        return bool(annotations & {"category_id", "segments_info"} or ("caption" in annotations and images))
    if images:
        return "id" in images and bool(images & {"file_name", "coco_url"}) and ("width" in images or len(top) > 1)
    return {"id", "name"} <= outline["categories.item"] and top <= {"info", "licenses", "categories", "annotations"}


def read(source: Source, options: ReadOptions) -> Iterator[Labelled]:
    """Shapes are not kept, so a file of any size needs memory only for its names."""
    files: dict[str, Any] = {}
    categories: dict[str, Any] = {}
    found: defaultdict[str, list[tuple[str, Any]]] = defaultdict(list)
    captions = defaultdict(list)
    for part, entry in _entries(source, options):
        image = str(entry.get("image_id"))
        if part == "images":
            files[str(entry.get("id"))] = entry.get("file_name") or entry.get("coco_url")
        elif part == "categories":
            categories[str(entry.get("id"))] = str(name) if isinstance(name := entry.get("name"), int) else name
        elif "caption" in entry:
            captions[image].append(entry["caption"])
        else:
            segments = entry.get("segments_info")
            for one in segments if isinstance(segments, list) else [entry]:
                found[image].append((str(one.get("category_id")), one.get("score")))
    if found and not (files and categories):
        raise InputError(f"{source.name}: this COCO file has no list of {'categories' if files else 'images'}")
    folders = _image_folders(Path(source.name))
    for image in dict.fromkeys([*found, *captions]):
        where = f"{source.name}, image {image}"
        if image not in files:
            options.refuse(where, "an annotation has this image_id, but no image has")
        elif unknown := [category for category, _ in found[image] if not categories.get(category)]:
            options.refuse(where, f"an annotation has the category_id {unknown[0]}, but no category names it")
        else:
            labels = [Label((categories[category],), score) for category, score in found[image]]
            yield Labelled(where, located(files[image], folders), labels, captions[image])


def _entries(source: Source, options: ReadOptions) -> Iterator[tuple[str, dict[str, Any]]]:
    with json_events(lambda: source.name, as_text(source, options.encoding)) as events:
        for part, own_events in groupby(events, lambda event: event[0].partition(".")[0]):
            if part in ("images", "annotations", "categories"):
                yield from ((part, entry) for entry in ijson.items(own_events, f"{part}.item"))


def _image_folders(file: Path) -> list[Path]:
    """As COCO, CVAT, Roboflow, Label Studio and FiftyOne lay them out. `instances_val2017.json` is of `val2017`."""
    own, above, split = file.parent, file.absolute().parent.parent, file.stem.rpartition("_")[2]
    folders = (above / "images" / split, above / split, own / split, own, own / "images", own / "data")
    return [folder for folder in folders if folder.is_dir()]


def write(pictures: list[Picture], stream: TextIO) -> None:
    """An annotation with no box has no `bbox`, which is how CVAT and FiftyOne keep the labels of whole images."""
    numbers = class_numbers(pictures)
    images, annotations = [], list[dict[str, Any]]()
    for image_id, picture in enumerate(pictures, 1):
        images.append({"id": image_id, "file_name": picture.name, "width": picture.size[0], "height": picture.size[1]})
        for mark in picture.marks:
            entry = {"id": len(annotations) + 1, "image_id": image_id, "category_id": numbers[mark.tag] + 1}
            shape = {}
            if mark.box:
                left, top, right, bottom = picture.pixels(mark.box)
                size = [round(right - left, 2), round(bottom - top, 2)]
                shape = {"bbox": [left, top, *size], "area": round(size[0] * size[1]), "iscrowd": 0, "segmentation": []}
            annotations.append({**entry, **shape, "score": mark.probability})
    categories = [{"id": number + 1, "name": tag, "supercategory": ""} for tag, number in numbers.items()]
    info = {"description": "Annotations by tagrel"}
    document = {"info": info, "licenses": [], "categories": categories, "images": images, "annotations": annotations}
    print(json.dumps(document), file=stream)
