"""The keywords that a person gave an image, in the file or in a sidecar. Never tagrel's own."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from tagrel_index.errors import InputError
from tagrel_index.formats import cells
from tagrel_index.formats.embedded import Embedded, read_embedded
from tagrel_index.formats.folders import printable, scan, sidecars
from tagrel_index.formats.kinds import Record
from tagrel_index.formats.options import ReadOptions
from tagrel_index.formats.xmp import FLAT, Packet, same
from tagrel_index.limits import MAX_QUERY_CHARACTERS, MAX_TAGS_PER_IMAGE

_IPTC_BYTES = 64


@dataclass
class Keywords:
    tags: list[str]
    owner: str | None


def read_keywords(path: Path, more: Iterable[str] = ()) -> Keywords:
    """Sidecars first, then XMP, IPTC and Windows keywords, then `more`; each tag once, as first spelled.

    Raises InputError for a broken sidecar, and for keywords past the limits.
    """
    packets, embedded = [Packet.of_sidecar(sidecar) for sidecar in sidecars(path)], read_embedded(path)
    creators = [name for packet in (*packets, embedded.packet) for name in packet.get("dc:creator")]
    owner = next((name for name in creators + embedded.creators if name.strip()), "")
    try:
        tags = unique(map(cells.tag, [*own_keywords(packets, embedded), *more]))
        if len(tags) > MAX_TAGS_PER_IMAGE:
            raise ValueError(f"the image has more than {MAX_TAGS_PER_IMAGE:,} tags")
    except ValueError as error:
        raise InputError(f"{printable(str(path))}: {error}") from None
    # Cameras leave junk in the creator field, which is no reason to lose the keywords.
    return Keywords(tags, "".join(filter(str.isprintable, owner[:MAX_QUERY_CHARACTERS])).strip() or None)


def keywords_inside(name: str, content: bytes) -> Keywords:
    """The keywords of an image that is held in memory."""
    with TemporaryDirectory() as folder:
        path = Path(folder, "image")
        path.write_bytes(content)
        try:
            return read_keywords(path)
        except InputError as error:
            raise InputError(str(error).replace(str(path), name)) from None


def own_keywords(sidecars: list[Packet], embedded: Embedded) -> list[str]:
    """The person's keywords. Takes tagrel's entries out of the packets on the way."""
    for packet in sidecars:
        packet.remove_machine_tags()
        packet.remove_copies()
    machine = embedded.packet.remove_machine_tags()  # an editor that embeds our tags also copies them to IPTC
    found = []
    for packet in (*sidecars, embedded.packet):
        flat = [keyword for keyword in packet.get(FLAT) if not keyword.startswith("darktable|")]
        found += [keyword.rstrip("|").rpartition("|")[2] for keyword in flat] + packet.leaves()
    known = {same(keyword) for keyword in found} | machine
    for keyword in embedded.keywords:
        stem = same(keyword.rstrip("\ufffd"))
        cut = len(keyword.encode()) >= _IPTC_BYTES - 3 and any(whole.startswith(stem) for whole in known)
        if not cut and stem not in machine:
            found.append(keyword)
    return unique(found)


def unique(keywords: Iterable[str]) -> list[str]:
    first: dict[str, str] = {}
    for keyword in keywords:
        first.setdefault(same(keyword), keyword.strip())
    return [keyword for keyword in first.values() if keyword]


def folder_records(folder: Path, options: ReadOptions) -> Iterator[Record]:
    for file in scan(folder).files:
        try:
            keywords = read_keywords(file.path, file.relative.split("/")[:-1] if options.folder_tags else ())
        except InputError as error:
            if options.on_bad_row is None:
                raise
            options.on_bad_row(error)
            continue
        where = printable(str(file.path))
        for position, tag in enumerate(keywords.tags, 1):
            yield Record(where, file.relative, (tag, position), keywords.owner)
