"""FiftyOne's `labels.json` of classifications or detections, and the `samples.json` of a whole data set."""

import json
from collections.abc import Iterator
from itertools import groupby
from pathlib import Path, PurePosixPath
from typing import Any, TextIO

import ijson

from tagrel_index.formats.file_names import printable
from tagrel_index.formats.options import ReadOptions
from tagrel_index.formats.tables.documents import json_events
from tagrel_index.formats.text import Source, as_text
from tagrel_index.formats.tools.labels import Label, Labelled, Outline, Picture, class_numbers, located

_LISTS = ("classifications", "detections", "polylines", "keypoints")  # of a field that holds several labels


def fits(outline: Outline, options: ReadOptions) -> bool:
    if "filepath" in outline["samples.item"]:
        labelled = any({"_cls", "label"} <= keys for keys in outline.values())
        return labelled and options.columns.get("tag") != "tags"  # the samples' own tags are a plain column
    # With thousands of classes, the labels come too late for the outline.
    return outline[""] == {"classes"} or ("labels" in outline[""] and bool(outline["labels"]))


def read(source: Source, options: ReadOptions) -> Iterator[Labelled]:
    classes, targets, own = None, [], Path(source.name).parent
    with json_events(lambda: source.name, as_text(source, options.encoding)) as events:
        for part, own_events in groupby(events, lambda event: event[0].partition(".")[0]):
            if part == "classes":
                classes = list(ijson.items(own_events, "classes.item"))
            elif part == "labels":  # the classes may follow them
                targets = [(name, _labels(target)) for name, target in ijson.kvitems(own_events, "labels")]
            elif part == "samples":
                for number, sample in enumerate(ijson.items(own_events, "samples.item"), 1):
                    names = located(sample.get("filepath"), [own])
                    yield Labelled(f"{source.name}, sample {number}", names, _of_sample(sample, options))
    data = f"{printable(str((own / 'data').resolve()))}/" if (own / "data").is_dir() else None
    for name, labels in targets:
        where = f"{source.name}, image {name}"
        try:
            named = [label._replace(steps=(_class(label.steps[0], classes),)) for label in labels]
        except ValueError as error:
            options.refuse(where, error)
        else:
            yield Labelled(where, [data + name, name] if data else [name], named)


def _class(target: Any, classes: list[Any] | None) -> Any:
    if classes and isinstance(target, str) and target.isdecimal() and target not in classes:
        target = int(target)
    if not classes or isinstance(target, str | None):
        return target
    if target not in range(len(classes)):
        raise ValueError(f"there is no class {target}; the {len(classes):,} classes are counted from 0")
    return classes[int(target)]


def _labels(target: Any) -> list[Label]:
    """Of a class, an object that has a `label`, or a list of either."""
    return [
        Label((one.get("label"),), one.get("confidence")) if isinstance(one, dict) else Label((one,))
        for one in (target if isinstance(target, list) else [target])
    ]


def _of_sample(sample: dict[str, Any], options: ReadOptions) -> list[Label]:
    """The labels of every field, or of those that --column tag= names."""
    chosen = options.columns.get("tag")
    fields = [field for key, field in sample.items() if not chosen or key in chosen.split(",")]
    return [
        label
        for field in fields
        if isinstance(field, dict) and "_cls" in field
        for label in _labels(next((field[key] for key in _LISTS if key in field), field))
    ]


def write(pictures: list[Picture], stream: TextIO) -> None:
    """A FiftyOneImageDetectionDataset if the annotations have boxes, or else a FiftyOneImageClassificationDataset."""
    numbers, labels = class_numbers(pictures), {}
    for picture in pictures:
        entries: list[dict[str, Any]] = []
        for tag, probability, box in picture.marks:
            entries.append({"label": numbers[tag], "confidence": probability})
            if box:
                corner_and_size = box.xmin, box.ymin, box.xmax - box.xmin, box.ymax - box.ymin
                entries[-1]["bounding_box"] = [round(value, 6) for value in corner_and_size]
        labels[str(PurePosixPath(picture.name).with_suffix(""))] = entries
    print(json.dumps({"classes": list(numbers), "labels": labels}), file=stream)
