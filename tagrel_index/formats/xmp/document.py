"""An XMP document: reading, adding and copying properties, while all else in it stays as it is."""

import copy
import hashlib
import re
import unicodedata
from collections.abc import Iterable, Iterator
from pathlib import Path

from lxml import etree

from tagrel_index.errors import InputError

MAX_SIDECAR_BYTES = 32 << 20
NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")

# A property is named with one of these prefixes, as in dc:subject, or else as {namespace}name.
_NAMESPACES = {
    "crs": "http://ns.adobe.com/camera-raw-settings/1.0/",
    "darktable": "http://darktable.sf.net/",
    "dc": "http://purl.org/dc/elements/1.1/",
    "digiKam": "http://www.digikam.org/ns/1.0/",
    "exif": "http://ns.adobe.com/exif/1.0/",
    "Iptc4xmpCore": "http://iptc.org/std/Iptc4xmpCore/1.0/xmlns/",
    "lr": "http://ns.adobe.com/lightroom/1.0/",
    "MicrosoftPhoto": "http://ns.microsoft.com/photo/1.0/",
    "photoshop": "http://ns.adobe.com/photoshop/1.0/",
    "tagrel": "urn:tagrel:xmp:1.0/",
    "tiff": "http://ns.adobe.com/tiff/1.0/",
    "xmp": "http://ns.adobe.com/xap/1.0/",
}
_PREFIXES = {namespace.rstrip("/"): prefix for prefix, namespace in _NAMESPACES.items()}  # Windows omits the slash
RDF = "{http://www.w3.org/1999/02/22-rdf-syntax-ns#}"
_XML = "{http://www.w3.org/XML/1998/namespace}"
_TOOLKIT = "{adobe:ns:meta/}xmptk"
_ORDERED = ("dc:creator", "digiKam:TagsList")
_TRANSLATED = ("dc:title", "dc:description", "dc:rights", "exif:UserComment")
_CONTROL_REFERENCE = re.compile(r"&#(0*([0-8]|1[124-9]|2\d|3[01])|x0*([0-8bcef]|1[\da-f]));", re.IGNORECASE)
# A tag may hold a control character, which XML has no way to write. It is spelled _x001B_, as in Office's XML files.
_CODE = "x(00(?:0[1-8BCEF]|1[0-9A-F]|5F)|FFF[EF])"
_TO_ESCAPE = re.compile(f"[\x01-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]|_(?={_CODE})")
_ESCAPED = re.compile(f"_{_CODE}_")
_EMPTY = f"""<?xpacket begin="\ufeff" id="W5M0MpCehiHzreSzNTczkc9d"?>
<x:xmpmeta xmlns:x="adobe:ns:meta/" x:xmptk="tagrel">
 <rdf:RDF xmlns:rdf="{RDF[1:-1]}">
 </rdf:RDF>
</x:xmpmeta>
<?xpacket end="w"?>""".encode()


def same(keyword: str) -> str:
    """A form of the keyword that ignores case, spacing and Unicode form, for comparing keywords."""
    return " ".join(unicodedata.normalize("NFC", keyword).casefold().split())


def escaped(text: str) -> str:
    return _TO_ESCAPE.sub(lambda found: f"_x{ord(found[0]):04X}_", text)


def unescaped(text: str) -> str:
    return _ESCAPED.sub(lambda found: chr(int(found[1], 16)), text)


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
        rdf = next(self._tree.iter(RDF + "RDF"), None)
        if rdf is None:
            raise ValueError("not XMP: it has no rdf:RDF element")
        self._rdf = rdf
        # The descriptions that have each property, as an attribute or an element, and how it is spelled in them.
        self._index: dict[str, list[tuple[etree._Element, str]]] = {}
        for description in self._descriptions():
            for tag in dict.fromkeys((*description.keys(), *(child.tag for child in description))):
                if isinstance(tag, str) and _is_property(tag):
                    self._index.setdefault(_name(tag), []).append((description, tag))

    @classmethod
    def for_reading(cls, content: bytes) -> "Packet":
        """A character that XML forbids becomes U+FFFD, so that it spoils one value and not the whole document."""
        try:
            return cls(content)
        except ValueError:
            text = content.rstrip(b"\0 \r\n").decode("utf-8", "replace")
            return cls(_CONTROL_REFERENCE.sub("\ufffd", NOT_XML.sub("\ufffd", text)).encode())

    @classmethod
    def of_sidecar(cls, path: Path, *, to_rewrite: bool) -> "Packet":
        try:
            if path.stat().st_size > MAX_SIDECAR_BYTES:
                raise ValueError(f"it is larger than the limit of {MAX_SIDECAR_BYTES:,} bytes")
            if not (content := path.read_bytes()).strip():
                return cls()
            return cls(content) if to_rewrite else cls.for_reading(content)
        except (OSError, ValueError) as error:
            raise InputError(f"{path}: cannot read the sidecar: {getattr(error, 'strerror', error)}") from error

    def to_bytes(self) -> bytes:
        return etree.tostring(self._tree, encoding="utf-8") + b"\n"

    def made_by_tagrel(self) -> bool:
        """Whether tagrel made the document and no editor has saved it since, which would change the toolkit's name."""
        return self._tree.getroot().get(_TOOLKIT) == "tagrel"

    def disown(self) -> None:
        """Take out tagrel's properties, its namespace and its name."""
        for name in self.names():
            if name.startswith("tagrel:"):
                self.pop(name)
        declared = {prefix for element in self._tree.iter("*") for prefix in element.nsmap if prefix}
        etree.cleanup_namespaces(self._tree, keep_ns_prefixes=declared - {"tagrel"})
        if self.made_by_tagrel():
            del self._tree.getroot().attrib[_TOOLKIT]

    def names(self) -> list[str]:
        return list(self._index)

    def has(self, name: str) -> bool:
        return name in self._index

    def get(self, name: str) -> list[str]:
        """The entries of a list, or a plain value as the only one."""
        texts = []
        for description, tag in self._places(name):
            texts.append(description.get(tag))
            for holder in description.iterchildren(tag):
                texts += [holder.text, *(item.text for item in holder.iterfind(f"*/{RDF}li"))]
        return [unescaped(text.strip()) for text in texts if text and text.strip()]

    def digest(self, name: str) -> str:
        """A digest of a property's value. It stays the same when an editor rearranges elements and attributes."""
        texts = []
        for description, tag in self._places(name):
            texts.append(description.get(tag, ""))
            for part in (part for holder in description.iterchildren(tag) for part in holder.iter("*")):
                texts += [part.text or "", *(value for key, value in part.items() if _is_property(key))]
        return hashlib.sha256(repr(sorted(text.strip() for text in texts if text.strip())).encode()).hexdigest()[:8]

    def contents(self) -> dict[str, str]:
        """The digest of each property, for telling whether two documents say the same."""
        return {name: self.digest(name) for name in self.names()}

    def put(self, name: str, value: str) -> None:
        """Give a property that is absent its one value."""
        if name in _ORDERED or name in _TRANSLATED:
            self.add(name, [value])
        else:
            self.new_holder(name).text = value

    def add(self, name: str, values: Iterable[str]) -> None:
        for value in values:
            item = appended(self.list_of(name), RDF + "li")
            item.text = escaped(value)
            if name in _TRANSLATED:
                item.set(_XML + "lang", "x-default")

    def copy_from(self, source: "Packet", name: str) -> None:
        description, tag = source._places(name)[0]
        prefix = _prefix_of(tag, description)
        if (original := description.find(tag)) is None:
            self.new_holder(tag, prefix).text = description.get(tag)
            return
        holder, clone = self.new_holder(tag, prefix or original.prefix), copy.deepcopy(original)
        clone.tail = holder.tail
        parent = holder.getparent()
        assert parent is not None
        parent.replace(holder, clone)

    def remove(self, name: str, values: Iterable[str]) -> None:
        """Take out one entry for each value, the last that matches, and whatever that leaves empty."""
        entries: dict[str, list[etree._Element]] = {}
        for description, tag in self._places(name):
            for item in description.iterfind(f"{tag}/*/{RDF}li"):
                entries.setdefault(same(unescaped(item.text or "")), []).append(item)
        for value in values:
            if entries.get(same(value)):
                self._detach(entries[same(value)].pop())
        if all(tag not in part.attrib and part.find(tag) is None for part, tag in self._places(name)):
            self._index.pop(name, None)

    def pop(self, name: str) -> list[str]:
        """Take out a whole property, and give its entries."""
        values = self.get(name)
        for description, tag in self._index.pop(name, []):
            description.attrib.pop(tag, "")
            for holder in description.findall(tag):
                self._detach(holder)
        return values

    def list_of(self, name: str) -> etree._Element:
        """The property's rdf:Bag, rdf:Seq or rdf:Alt, made if need be. A plain value becomes the first entry."""
        for description, tag in self._places(name):
            if (items := description.find(f"{tag}/{RDF}*")) is not None:
                return items
        plain = self.pop(name)
        kind = "Seq" if name in _ORDERED else "Alt" if name in _TRANSLATED else "Bag"
        items = appended(self.new_holder(name), RDF + kind)
        self.add(name, plain)
        return items

    def make_ordered(self, name: str) -> bool:
        """Turn the property's rdf:Bag into an rdf:Seq. True if it had one."""
        bags = [bag for description, tag in self._places(name) for bag in description.findall(f"{tag}/{RDF}Bag")]
        for bag in bags:
            bag.tag = RDF + "Seq"
        return bool(bags)

    def holders(self, name: str) -> list[etree._Element]:
        """The elements of a property that is a structure."""
        return [holder for description, tag in self._places(name) for holder in description.iterchildren(tag)]

    def _descriptions(self) -> Iterator[etree._Element]:
        return self._rdf.iterchildren("*")

    def _places(self, name: str) -> list[tuple[etree._Element, str]]:
        return self._index.get(name, [])

    def new_holder(self, name: str, prefix: str | None = None) -> etree._Element:
        namespace = etree.QName(_tag(name)).namespace or ""
        description = next((part for part in self._descriptions() if namespace in part.nsmap.values()), None)
        if description is None:  # a namespace cannot be declared on an element that exists
            about = next((part.get(RDF + "about", "") for part in self._descriptions()), "")
            prefix = prefix or _PREFIXES.get(namespace.rstrip("/"))
            description = appended(self._rdf, RDF + "Description", {prefix: namespace} if prefix else None)
            description.set(RDF + "about", about)
        self._index.setdefault(_name(_tag(name)), []).append((description, _tag(name)))
        return appended(description, _tag(name))

    def _detach(self, element: etree._Element) -> None:
        parent, before = element.getparent(), element.getprevious()
        assert parent is not None
        if before is not None:
            before.tail = element.tail
        elif len(parent) == 1:
            parent.text = element.tail
        parent.remove(element)
        if parent is not self._rdf and len(parent) == 0 and set(parent.attrib) <= {RDF + "about"}:
            self._detach(parent)


def _is_property(tag: str) -> bool:
    return tag.startswith("{") and not tag.startswith((RDF, _XML))


def _name(tag: str) -> str:
    namespace, _, local = tag[1:].rpartition("}")
    prefix = _PREFIXES.get(namespace.rstrip("/"))
    return f"{prefix}:{local}" if prefix else tag


def _tag(name: str) -> str:
    prefix, _, local = name.partition(":")
    return name if name.startswith("{") else f"{{{_NAMESPACES[prefix]}}}{local}"


def _prefix_of(tag: str, description: etree._Element) -> str | None:
    return next((prefix for prefix, namespace in description.nsmap.items() if tag.startswith(f"{{{namespace}}}")), None)


def appended(parent: etree._Element, tag: str, namespaces: dict[str, str] | None = None) -> etree._Element:
    """A new last child, on a line of its own."""
    indent = "\n" + " " * sum(1 for _ in parent.iterancestors())
    last = next(parent.iterchildren(reversed=True), None)
    closing = indent if last is None else last.tail
    if last is None:
        parent.text = indent + " "
    else:
        last.tail = indent + " "
    child = etree.SubElement(parent, tag, nsmap=namespaces)
    child.tail = closing
    return child
