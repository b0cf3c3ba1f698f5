"""Named rectangles in an XMP packet, as the Metadata Working Group defines them (Guidelines 2.0, section 5.9).

An area is given by its centre and size, in the picture as it is stored, before EXIF's Orientation turns it. All
programs share one list, which often holds faces. So tagrel records its own entries, and touches no others.
"""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from math import isclose
from typing import NamedTuple

from lxml import etree

from tagrel_index.boxes import Box
from tagrel_index.formats.xmp.document import RDF, Packet, appended, escaped, same, unescaped

_NAMESPACES = {
    "mwg-rs": "http://www.metadataworkinggroup.com/schemas/regions/",
    "stArea": "http://ns.adobe.com/xmp/sType/Area#",
    "stDim": "http://ns.adobe.com/xap/1.0/sType/Dimensions#",
}
_MWG, _AREA, _DIMENSIONS = (f"{{{namespace}}}" for namespace in _NAMESPACES.values())
REGIONS = _MWG + "Regions"
WRITTEN = "tagrel:Regions"
_BEGUN = "tagrel:RegionsBegunAs"  # the digest of the property before tagrel's entries, if tagrel made or copied it
_ROUNDING = 0.002  # an editor that saves a region again may round it to whole pixels


class Region(NamedTuple):
    name: str
    box: Box
    """In the picture as it is stored."""

    def __str__(self) -> str:
        return f"{self.box} {self.name}"


def take_out_regions(packet: Packet) -> list[Region]:
    """Remove tagrel's regions, and give those that were still there. One that a person has moved is now theirs."""
    found = []
    for entry in packet.pop(WRITTEN):
        edges, _, name = entry.partition(" ")
        with suppress(ValueError, StopIteration):  # the record is damaged, or its region is gone
            region = Region(name, Box.checked(edges))
            items, item = next((items, item) for items in _lists(packet) for item in items if _is(item, region))
            items.remove(item)
            found.append(region)
    if packet.pop(_BEGUN) == [packet.digest(REGIONS)]:
        packet.pop(REGIONS)
    return found


def add_regions(packet: Packet, regions: Sequence[Region], size: tuple[int, int], sources: Iterable[Packet]) -> None:
    """A new list starts with the regions of the first of `sources` that has any, since editors would read only it."""
    if not packet.has(REGIONS):
        if source := next((source for source in sources if source.has(REGIONS)), None):
            packet.copy_from(source, REGIONS)
        else:
            _begin(packet.new_holder(REGIONS, "mwg-rs"), size)
        packet.put(_BEGUN, packet.digest(REGIONS))
    items = next(iter(_lists(packet)), None)
    if items is None:
        items = _new_list(packet.holders(REGIONS)[0])
    theirs = {_name_of(item) for item in items}
    regions = [region for region in regions if same(region.name) not in theirs]
    for region in regions:
        item = appended(items, RDF + "li")
        item.set(RDF + "parseType", "Resource")
        appended(item, _MWG + "Name").text = escaped(region.name)
        area = appended(item, _MWG + "Area", {"stArea": _NAMESPACES["stArea"]})
        for field, number in _area_of(region.box).items():
            area.set(_AREA + field, f"{number:.6f}")
        area.set(_AREA + "unit", "normalized")
    packet.add(WRITTEN, map(str, regions))


def _begin(holder: etree._Element, size: tuple[int, int]) -> None:
    holder.set(RDF + "parseType", "Resource")
    dimensions = appended(holder, _MWG + "AppliedToDimensions", {"stDim": _NAMESPACES["stDim"]})
    for field, given in zip(("w", "h", "unit"), (*size, "pixel"), strict=True):
        dimensions.set(_DIMENSIONS + field, str(given))


def _new_list(holder: etree._Element) -> etree._Element:
    """RDF has a structure's fields either directly in it, or in a description of their own."""
    if (fields := holder.find(RDF + "Description")) is None:
        fields = holder
        holder.set(RDF + "parseType", "Resource")
    for empty in fields.findall(_MWG + "RegionList"):
        fields.remove(empty)
    return appended(appended(fields, _MWG + "RegionList"), RDF + "Bag")


def _lists(packet: Packet) -> list[etree._Element]:
    return [items for holder in packet.holders(REGIONS) for items in holder.iterfind(f".//{_MWG}RegionList/{RDF}*")]


def _area_of(box: Box) -> dict[str, float]:
    xmin, ymin, xmax, ymax = box
    return {"x": (xmin + xmax) / 2, "y": (ymin + ymax) / 2, "w": xmax - xmin, "h": ymax - ymin}


def _field(item: etree._Element, tag: str) -> str:
    """A field may be written as an attribute or as an element."""
    return next((part.get(tag, "") for part in item.iter("*") if tag in part.attrib), item.findtext(f".//{tag}", ""))


def _name_of(item: etree._Element) -> str:
    return same(unescaped(_field(item, _MWG + "Name")))


def _is(item: etree._Element, region: Region) -> bool:
    with suppress(ValueError):  # its area is a point or a circle
        return _name_of(item) == same(region.name) and all(
            isclose(float(_field(item, _AREA + field)), number, abs_tol=_ROUNDING)
            for field, number in _area_of(region.box).items()
        )
    return False
