"""The keyword lists of an XMP packet, and the marks that tell tagrel's entries from a person's."""

import unicodedata
from collections.abc import Iterable
from pathlib import Path

from lxml import etree

from tagrel_index.errors import InputError

MAX_SIDECAR_BYTES = 32 << 20

_NAMESPACES = {
    "rdf": "http://www.w3.org/1999/02/22-rdf-syntax-ns#",
    "dc": "http://purl.org/dc/elements/1.1/",
    "lr": "http://ns.adobe.com/lightroom/1.0/",
    "digiKam": "http://www.digikam.org/ns/1.0/",
    "MicrosoftPhoto": "http://ns.microsoft.com/photo/1.0/",
    "tagrel": "urn:tagrel:xmp:1.0/",
}
_RDF = f"{{{_NAMESPACES['rdf']}}}"
_EMPTY = f"""<?xpacket begin="\ufeff" id="W5M0MpCehiHzreSzNTczkc9d"?>
<x:xmpmeta xmlns:x="adobe:ns:meta/" x:xmptk="tagrel">
 <rdf:RDF xmlns:rdf="{_NAMESPACES["rdf"]}">
 </rdf:RDF>
</x:xmpmeta>
<?xpacket end="w"?>""".encode()

FLAT = "dc:subject"
PATHS = {"lr:hierarchicalSubject": "|", "digiKam:TagsList": "/", "MicrosoftPhoto:LastKeywordXMP": "/"}
TAG_ROOT, SUSPECT_ROOT = "tagrel", "tagrel suspects"
# Where a sidecar would hide keywords that the image holds, they are copied into it, and noted here.
COPIES = {
    FLAT: "tagrel:CopiedSubject",
    "lr:hierarchicalSubject": "tagrel:CopiedHierarchicalSubject",
    "digiKam:TagsList": "tagrel:CopiedTagsList",
}


def same(keyword: str) -> str:
    """Equal for two spellings of one keyword."""
    return " ".join(unicodedata.normalize("NFC", keyword).casefold().split())


class Packet:
    """An XMP document that keeps everything which it does not understand. Raises ValueError for what is not XMP."""

    def __init__(self, content: bytes = _EMPTY) -> None:
        try:
            parser = etree.XMLParser(resolve_entities=False, no_network=True, load_dtd=False)
            self._tree = etree.fromstring(content.lstrip(), parser).getroottree()
        except etree.XMLSyntaxError as error:
            raise ValueError(f"not well-formed XML: {error.msg}") from None
        if self._tree.docinfo.doctype:
            raise ValueError("it declares a DOCTYPE, which XMP forbids; XML entities are never expanded")
        rdf = next(self._tree.iter(_RDF + "RDF"), None)
        if rdf is None:
            raise ValueError("not XMP: it has no rdf:RDF element")
        self._rdf = rdf

    @classmethod
    def of_sidecar(cls, path: Path) -> "Packet":
        try:
            if path.stat().st_size > MAX_SIDECAR_BYTES:
                raise ValueError(f"it is larger than the limit of {MAX_SIDECAR_BYTES:,} bytes")
            content = path.read_bytes()
            return cls(content) if content.strip() else cls()
        except (OSError, ValueError) as error:
            raise InputError(f"{path}: cannot read the sidecar: {getattr(error, 'strerror', error)}") from error

    def to_bytes(self) -> bytes:
        return etree.tostring(self._tree, encoding="utf-8") + b"\n"

    def is_blank(self) -> bool:
        """Whether tagrel made the packet, and nothing is left in it."""
        return len(self._rdf) == 0 and self._tree.getroot().get("{adobe:ns:meta/}xmptk") == "tagrel"

    def get(self, name: str) -> list[str]:
        texts = self._rdf.xpath(f"*/@{name} | */{name}/text() | */{name}/*/rdf:li/text()", namespaces=_NAMESPACES)
        return [text.strip() for text in texts if text.strip()]

    def add(self, name: str, values: Iterable[str]) -> None:
        for value in values:
            items = self._list(name)
            item = _appended(items, _RDF + "li")
            item.text = value

    def remove(self, name: str, values: Iterable[str]) -> None:
        """Take out one entry for each value, the last that matches, and whatever that leaves empty."""
        items = self._rdf.xpath(f"*/{name}/*/rdf:li", namespaces=_NAMESPACES)
        entries: dict[str, list[etree._Element]] = {}
        for item in items:
            entries.setdefault(same(item.text or ""), []).append(item)
        for value in values:
            if entries.get(same(value)):
                self._detach(entries[same(value)].pop())

    def leaves(self) -> list[str]:
        """The last step of each hierarchical keyword. A slash stays in one that is also a flat keyword: `AC/DC`."""
        known, leaves = set(map(same, self.get(FLAT))), []
        for name, separator in PATHS.items():
            for path in self.get(name):
                steps = path.strip(separator).split(separator)
                endings = (separator.join(steps[start:]) for start in range(len(steps) if separator == "/" else 0))
                if steps[0] != "darktable":  # its notes to itself, such as darktable|format|jpg
                    leaves.append(next((ending for ending in endings if same(ending) in known), steps[-1]))
            known.update(map(same, leaves))
        return leaves

    def remove_machine_tags(self) -> set[str]:
        """Take out all that tagrel wrote, also after another program rewrote it. Gives the keywords that went."""
        machine = {same(tag) for tag in self.get("tagrel:Tags")}
        for name, separator in PATHS.items():
            ours = [path for path in self.get(name) if path.partition(separator)[0] in (TAG_ROOT, SUSPECT_ROOT)]
            ours = [path for path in ours if separator in path]
            for root, _, leaf in (path.partition(separator) for path in ours):
                machine |= {root, same(leaf)} if root == TAG_ROOT else {root}  # editors flatten each step of a path
            self.remove(name, ours)
        # A person who has since given the same keyword shows by a second flat entry, or by a path outside our branch.
        flat, theirs = list(map(same, self.get(FLAT))), set(map(same, self.leaves()))
        self.remove(FLAT, [tag for tag in machine if tag not in theirs or flat.count(tag) > 1])
        for name in ("tagrel:Tags", "tagrel:Suspects", "tagrel:Scores"):
            self.remove(name, self.get(name))
        return machine - theirs - set(map(same, self.get(FLAT)))

    def remove_copies(self) -> None:
        """Take out the copied keywords, unless a person has since edited their list and so made it their own."""
        for name, note in COPIES.items():
            if sorted(self.get(name)) == sorted(self.get(note)):
                self.remove(name, self.get(note))
            self.remove(note, self.get(note))

    def _list(self, name: str) -> etree._Element:
        """The property's rdf:Bag or rdf:Seq, made if need be. A plain value becomes the first entry."""
        prefix, local = name.split(":")
        tag = f"{{{_NAMESPACES[prefix]}}}{local}"
        holder = self._rdf.find(f"*/{tag}")
        if holder is not None and (items := holder.find(f"{_RDF}*")) is not None:
            return items
        plain = self.get(name)
        for description in self._rdf.iterfind("*"):
            description.attrib.pop(tag, "")
        if holder is None:
            # A description of our own, since a namespace cannot be declared on an element that exists.
            about = next(iter(self._rdf.xpath("*/@rdf:about", namespaces=_NAMESPACES)), "")
            description = _appended(self._rdf, _RDF + "Description", {prefix: _NAMESPACES[prefix]})
            description.set(_RDF + "about", about)
            holder = _appended(description, tag)
        items = _appended(holder, _RDF + "Bag")
        self.add(name, plain)
        return items

    def _detach(self, element: etree._Element) -> None:
        parent, before = element.getparent(), element.getprevious()
        assert parent is not None
        if before is not None:
            before.tail = element.tail
        parent.remove(element)
        if parent is not self._rdf and len(parent) == 0 and set(parent.attrib) <= {_RDF + "about"}:
            self._detach(parent)


def _appended(parent: etree._Element, tag: str, namespaces: dict[str, str] | None = None) -> etree._Element:
    """A new last child, on a line of its own."""
    indent = "\n" + " " * sum(1 for _ in parent.iterancestors())
    closing = parent[-1].tail if len(parent) else indent
    if len(parent):
        parent[-1].tail = indent + " "
    else:
        parent.text = indent + " "
    child = etree.SubElement(parent, tag, nsmap=namespaces)
    child.tail = closing
    return child
