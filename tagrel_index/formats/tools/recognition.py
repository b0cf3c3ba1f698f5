"""Which labelling tool wrote a JSON or XML file."""

import io
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import islice
from typing import NamedTuple

from tagrel_index.errors import InputError
from tagrel_index.formats.options import ReadOptions
from tagrel_index.formats.tables import markup
from tagrel_index.formats.tables.documents import HEAD_EVENTS, json_events
from tagrel_index.formats.text import Source
from tagrel_index.formats.tools import coco, cvat, fiftyone, label_studio, voc
from tagrel_index.formats.tools.labels import Labelled, Outline


class Tool(NamedTuple):
    name: str
    reader: Callable[[Source, ReadOptions], Iterator[Labelled]]
    kinds: tuple[str, ...] = ("tags", "judgments")

    def read(self, source: Source, options: ReadOptions) -> Iterator[Labelled]:
        try:
            yield from self.reader(source, options)
        except (AttributeError, KeyError, TypeError) as error:  # a list, an object or a text stands for another
            raise InputError(
                f"{source.name}: it begins as a {self.name} file, but goes on otherwise: {error}"
            ) from error


_OF_XML = ((cvat.fits, Tool("CVAT", cvat.read)), (voc.fits, Tool("Pascal VOC", voc.read)))
_OF_JSON = (
    (label_studio.fits, Tool("Label Studio", label_studio.read)),
    (fiftyone.fits, Tool("FiftyOne", fiftyone.read)),
    (coco.fits, Tool("COCO", coco.read, ("tags", "judgments", "captions"))),
)


def tool_of(source: Source, container: str, options: ReadOptions) -> Tool | None:
    if container == "xml":
        names = markup.outline(source.head)
        return next((tool for fits, tool in _OF_XML if fits(names)), None)
    if container == "json":
        outline = _outline(source, options)
        return next((tool for fits, tool in _OF_JSON if fits(outline, options)), None)
    return None


def _outline(source: Source, options: ReadOptions) -> Outline:
    keys = defaultdict(set)
    # The text is only the file's beginning, so it may well break off.
    with suppress(InputError), json_events(str, io.StringIO(source.start(options.encoding))) as events:
        for path, event, value in islice(events, HEAD_EVENTS):
            if event == "map_key":
                keys[path].add(value)
    return keys
