"""Copying an image's metadata into its sidecar, since editors that find a sidecar look nowhere else."""

from collections.abc import Sequence

from tagrel_index.formats.photos.embedded import Embedded
from tagrel_index.formats.photos.equivalents import as_xmp
from tagrel_index.formats.xmp.document import NOT_XML, Packet, escaped, same
from tagrel_index.formats.xmp.keyword_lists import (
    DIGIKAM,
    FLAT,
    LIGHTROOM,
    SEPARATORS,
    Keyword,
    identity,
    listed,
    parse,
    steps_of,
    unique,
)
from tagrel_index.formats.xmp.marks import COPIED_KEYWORDS, COPIED_PROPERTIES, Marks

# These describe the bytes of one file: its thumbnails, depth maps, gain maps and appended video.
_OF_THE_FILE = (
    "xmp:Thumbnails",
    "photoshop:SidecarForExtension",
    "photoshop:DocumentAncestors",
    "{http://ns.adobe.com/xmp/note/",
    "{http://ns.adobe.com/hdr-gain-map/",
    *(f"{{http://ns.google.com/photos/1.0/{kind}/" for kind in ("image", "depthmap", "audio", "container", "camera")),
)


def copy_properties(packet: Packet, marks: Marks, other_sidecars: Sequence[Packet], embedded: Embedded) -> None:
    """Copy each property that the packet lacks, and record it as a copy. One that a person deleted stays out."""
    older = as_xmp(embedded)
    if older.has("tiff:Orientation"):
        embedded.packet.pop("tiff:Orientation")  # many programs turn a photo by its EXIF alone
    digests, present = dict(marks.edited), set(packet.names())
    for source in (*other_sidecars, embedded.packet, older):
        for name in source.names():
            if name not in present and name not in digests and _belongs_in_sidecar(name, source):
                packet.copy_from(source, name)
                digests[name] = packet.digest(name)
    packet.add(COPIED_PROPERTIES, (f"{name}={digest}" for name, digest in digests.items()))


def copy_keywords(packet: Packet, marks: Marks, own: list[Keyword], sources: Sequence[Packet]) -> list[str]:
    """Copy the person's keywords into each list that the person did not make, and record them as copies.

    Returns the names of the lists that editors will read.

    An editor reads one list only, so a list of machine tags alone would hide the person's keywords.
    """
    standing, known = set(map(identity, own)), steps_of(own)
    in_use = [
        name
        for name in SEPARATORS
        if name in (FLAT, LIGHTROOM, DIGIKAM, *marks.copied_lists)
        or any(source.get(name) for source in (packet, *sources))
    ]
    for name in in_use:
        theirs = listed(packet)[name]
        if theirs and name not in marks.copied_lists:
            continue
        entries = [entry for source in sources for entry in source.get(name) if name != FLAT]
        copies = [entry for entry in entries if identity(parse(entry, name, known)) in standing]
        copies = [entry for entry in copies if same(entry) not in map(same, packet.get(name))]
        shown = steps_of([*theirs, *(parse(entry, name, known) for entry in copies)])
        if name == DIGIKAM:  # digiKam and Immich prefer it to Lightroom's list, so it must hold the hierarchy too
            paths = [keyword for keyword in own if len(keyword) > 1 and same(keyword[-1]) not in shown]
            copies += map(SEPARATORS[name].join, paths)
            shown |= steps_of(paths)
        copies += [keyword[-1] for keyword in own if same(keyword[-1]) not in shown]
        copies = [entry for entry in unique(copies) if not NOT_XML.search(escaped(entry))]
        packet.add(name, copies)
        packet.add(COPIED_KEYWORDS[name], copies)
    return in_use


def _belongs_in_sidecar(name: str, source: Packet) -> bool:
    """Whether a property may be copied. Edits that a photo was exported with may not: they would be applied again."""
    if name.startswith("darktable:"):
        return name == "darktable:colorlabels"
    if name.startswith("crs:"):
        return list(map(same, source.get("crs:AlreadyApplied"))) != ["true"]
    return name not in SEPARATORS and not name.startswith(("tagrel:", *_OF_THE_FILE))
