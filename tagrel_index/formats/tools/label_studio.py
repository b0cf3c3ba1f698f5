"""Label Studio's exports: its tasks as JSON, and a row for each annotation as CSV, TSV or JSON-MIN."""

import json
import logging
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain, islice
from typing import Any, TextIO
from urllib.parse import quote

import ijson

from tagrel_index.errors import InputError
from tagrel_index.formats.image_names import is_address, is_file_name
from tagrel_index.formats.options import ReadOptions
from tagrel_index.formats.tables.documents import json_events
from tagrel_index.formats.tables.headers import NAMES, folded
from tagrel_index.formats.tables.layout import SAMPLE_ROWS, TITLE_ROWS, Table
from tagrel_index.formats.text import Source, as_text
from tagrel_index.formats.tools.labels import Label, Labelled, Outline, Picture

log = logging.getLogger(__name__)

_MARKS = {"annotationid", "annotator", "leadtime"}
_BOOKKEEPING = {*_MARKS, "", "id", "createdat", "updatedat", "agreement", "history"}


def fits(outline: Outline, options: ReadOptions) -> bool:
    task = outline["item"]
    is_task = "data" in task and bool(task & {"annotations", "completions", "predictions"})
    return is_task or set(map(folded, task)) >= _MARKS


def read(source: Source, options: ReadOptions) -> Iterator[Labelled]:
    with json_events(lambda: source.name, as_text(source, options.encoding)) as events:
        items = ((f"{source.name}, item {number}", item) for number, item in enumerate(ijson.items(events, "item"), 1))
        first = list(islice(items, 1))
        if first and "annotation_id" in first[0][1]:
            yield from _rows(source.name, chain(first, items), options)
        else:
            yield from (_task(where, task, options) for where, task in chain(first, items))


def _task(where: str, task: dict[str, Any], options: ReadOptions) -> Labelled:
    """What any annotator said counts. Predictions, drafts and skipped annotations do not."""
    annotations = task.get("annotations") or task.get("completions") or []
    results = [result for one in annotations if not one.get("was_cancelled") for result in one.get("result") or []]
    if controls := options.columns.get("tag"):
        results = [result for result in results if result.get("from_name") in controls.split(",")]
    labels = [label for result in results for label in _labels(result.get("value"))]
    data = task["data"]
    return Labelled(where, [data.get(_image_key(data, options))], labels)


def read_table(table: Table, options: ReadOptions) -> Iterator[Labelled] | None:
    """None unless Label Studio wrote the table."""
    for at, (_, header) in enumerate(table.sample[:TITLE_ROWS]):
        if set(map(folded, header)) >= _MARKS:
            rows = ((number, row) for number, row in islice(table.rows, at + 1, None) if row != header)
            named = ((f"{table.name}, {table.unit} {n}", dict(zip(header, row, strict=False))) for n, row in rows)
            return _rows(table.name, named, options)
    return None


def _rows(name: str, rows: Iterator[tuple[str, dict[str, Any]]], options: ReadOptions) -> Iterator[Labelled]:
    rows = ((where, {key: _parsed(cell) for key, cell in row.items()}) for where, row in rows)
    sample = list(islice(rows, SAMPLE_ROWS))
    examples = {key: cell for _, row in reversed(sample) for key, cell in row.items() if cell}
    image = _image_key(examples, options)
    if examples and not image:
        raise InputError(f"{name}: no column of this Label Studio export names images; give --column image=HEADER")
    keys = [key for key in examples if key != image and folded(key) not in _BOOKKEEPING]
    controls = _controls(name, keys, [row for _, row in sample], options)
    for where, row in chain(sample, rows):
        labels: list[Label] = []
        for key, cell in row.items():
            if isinstance(cell, dict | list):
                labels += _labels(cell) if key in controls or not options.columns.get("tag") else []
            elif key in controls:
                labels.append(Label((cell,)))
        yield Labelled(where, [row.get(image)], labels)


def _controls(name: str, keys: list[str], sample: list[dict[str, Any]], options: ReadOptions) -> list[str]:
    """The columns of labels. A single choice is plain text, which looks just like a task's own data."""
    if given := options.columns.get("tag"):
        controls = [given] if given in keys else given.split(",")
        if unknown := set(controls) - set(keys):
            raise InputError(f"{name}: --column tag={min(unknown)}: the filled columns are {', '.join(keys)}")
        return controls
    usual = (*NAMES["tag"], "choice", "choices")
    controls = [key for key in keys if folded(key) in usual or any(any(_labels(row.get(key))) for row in sample)]
    unclear = [key for key in keys if key not in controls and any(isinstance(row.get(key), str) for row in sample)]
    advice = f"--column tag={','.join(controls + unclear)} takes them all, and any of them can be named so"
    if not controls and len(unclear) > 1:
        raise InputError(f"{name}: it is unclear which columns hold choices and which the tasks' data; {advice}")
    if controls and unclear:
        log.warning("%s: left out, since they may be the tasks' data: %s; %s", name, ", ".join(unclear), advice)
    return controls or unclear


def _parsed(cell: Any) -> Any:
    if isinstance(cell, str) and cell.lstrip().startswith(("{", "[")):
        with suppress(ValueError, RecursionError):
            return json.loads(cell)
    return cell.strip() if isinstance(cell, str) else cell


def _image_key(data: dict[str, Any], options: ReadOptions) -> str:
    texts = {key: value for key, value in data.items() if isinstance(value, str)}
    likely = chain(
        (key for key in texts if key == options.columns.get("image")),
        (key for key, text in texts.items() if is_file_name(text)),
        (key for key in texts if folded(key) in ("image", "img", "imageurl")),
        (key for key, text in texts.items() if is_address(text)),
    )
    return next(likely, "")


def _labels(value: Any) -> Iterable[Label]:
    """Choices, a taxonomy's paths, and the labels of any shape. A choice about one shape only describes that shape."""
    if isinstance(value, list):
        return [label for one in value if isinstance(one, dict) for label in _labels(one)]
    if not isinstance(value, dict):
        return []
    is_shape = "x" in value or "points" in value
    lists = [
        entries
        for key, entries in value.items()
        if isinstance(entries, list) and (key.endswith("labels") or (key in ("choices", "taxonomy") and not is_shape))
    ]
    return [Label(tuple(entry) if isinstance(entry, list) else (entry,)) for entries in lists for entry in entries]


def write(pictures: list[Picture], stream: TextIO) -> None:
    """Tasks whose predictions are the annotations, for the controls `choice` and `label` on the object `image`."""
    tasks = []
    for picture in pictures:
        chosen = {"choices": [mark.tag for mark in picture.marks]}
        results: list[dict[str, Any]] = [{"type": "choices", "from_name": "choice", "value": chosen}]
        for mark in picture.marks:
            if mark.box:
                xmin, ymin, xmax, ymax = mark.box
                shares = {"x": xmin, "y": ymin, "width": xmax - xmin, "height": ymax - ymin}
                value = {name: round(100 * share, 2) for name, share in shares.items()}
                shape = {**value, "rotation": 0, "rectanglelabels": [mark.tag]}
                results.append(
                    {"type": "rectanglelabels", "from_name": "label", "value": shape, "score": mark.probability}
                )
        prediction = {
            "model_version": "tagrel",
            "score": min(mark.probability for mark in picture.marks),
            "result": [{"id": f"r{number}", "to_name": "image", **result} for number, result in enumerate(results)],
        }
        is_served = picture.location and picture.location.startswith(("https://", "s3://"))
        address = picture.location if is_served else f"/data/local-files/?d={quote(picture.name)}"
        tasks.append({"data": {"image": address}, "predictions": [prediction]})
    print(json.dumps(tasks), file=stream)
