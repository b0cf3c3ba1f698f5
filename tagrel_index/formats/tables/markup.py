"""XML as a stream of elements, and a feed's or an archive's records as the items of a table."""

import io
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import islice
from typing import IO, TYPE_CHECKING, Literal

from lxml import etree

from tagrel_index.errors import InputError
from tagrel_index.formats.tables.documents import Item
from tagrel_index.formats.text import Source

if TYPE_CHECKING:
    from lxml.etree import _Element as Element

_DUBLIN_CORE = ("http://purl.org/dc/elements/1.1/", "http://purl.org/dc/terms/")
# What holds one record under each root: RSS, Atom and an OAI-PMH response. Under any other, each child is a record.
_RECORDS = {"rss": "item", "feed": "entry", "OAI-PMH": "dc", "dc": "dc"}
_OUTLINE_ELEMENTS = 1000


def local_name(element: "Element") -> str:
    return str(element.tag).rpartition("}")[2]


def outline(head: bytes) -> list[str]:
    """The names of a document's first elements, the root first. It is empty for anything but XML."""
    names: list[str] = []
    with suppress(etree.XMLSyntaxError):
        for _, element in islice(_parsed(io.BytesIO(head.lstrip()), "start"), _OUTLINE_ELEMENTS):
            names.append(local_name(element))
    return names


def elements(source: Source, is_wanted: Callable[["Element"], bool]) -> Iterator["Element"]:
    """The wanted elements, each whole. One is forgotten when the next is asked for, so any size of file can be read."""
    name = source.name
    source.skip_blanks()
    try:
        for _, element in _parsed(source, "end"):
            if is_wanted(element):
                if next(element.iter(etree.Entity), None) is not None:
                    raise InputError(f"{name}, line {element.sourceline}: XML entities are never expanded")
                yield element
                element.clear()
                while (earlier := element.getprevious()) is not None and (parent := element.getparent()) is not None:
                    parent.remove(earlier)
    except etree.XMLSyntaxError as error:
        raise InputError(f"{name}: not well-formed XML: {error.msg}") from None


def _parsed(stream: IO[bytes] | io.RawIOBase, event: Literal["start", "end"]) -> Iterator[tuple[str, "Element"]]:
    return etree.iterparse(
        stream, (event,), resolve_entities=False, no_network=True, load_dtd=False, remove_comments=True, remove_pis=True
    )


def is_top(element: "Element") -> bool:
    """Whether it stands directly under the root."""
    return (parent := element.getparent()) is not None and parent.getparent() is None


def record_items(source: Source, root: str) -> Iterator[Item]:
    """Each record under its line, with its attributes and its elements' texts. A repeated element gives a list."""
    record = _RECORDS.get(root)
    for element in elements(source, (lambda element: local_name(element) == record) if record else is_top):
        texts = defaultdict(list, {str(key).rpartition("}")[2]: [str(value)] for key, value in element.items()})
        for leaf in element.iterdescendants():
            if leaf.text and leaf.text.strip():
                prefix = "dc:" if etree.QName(leaf).namespace in _DUBLIN_CORE else ""
                texts[prefix + local_name(leaf)].append(leaf.text.strip())
        # One element is one tag, whatever marks it holds, so tags are always a list.
        listed = ("product_type", "dc:subject", "tag", "keyword")
        yield (
            element.sourceline or 0,
            {key: found if len(found) > 1 or key in listed else found[0] for key, found in texts.items()},
        )
