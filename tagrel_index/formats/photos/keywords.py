"""The keywords that a person gave an image, in the file or beside it. Tags that tagrel wrote are left out."""

import logging
import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path
from tempfile import TemporaryDirectory

from tagrel_index.errors import InputError
from tagrel_index.features.raw import looks_raw
from tagrel_index.formats.companions import Companions, companions_of, is_raw
from tagrel_index.formats.file_names import printable
from tagrel_index.formats.folders import ImageFile
from tagrel_index.formats.kinds import Record
from tagrel_index.formats.options import ReadOptions
from tagrel_index.formats.photos.embedded import Embedded, read_embedded
from tagrel_index.formats.photos.loose_tags import document_tags, document_texts, takeout_document, text_tags
from tagrel_index.formats.photos.object_labels import object_tags
from tagrel_index.formats.photos.titles import own_texts, usable_texts
from tagrel_index.formats.tables import cells
from tagrel_index.formats.xmp.document import Packet, same, unescaped
from tagrel_index.formats.xmp.keyword_lists import FLAT, Keyword, listed, parse, steps_of, tidied
from tagrel_index.formats.xmp.keyword_lists import unique as unique
from tagrel_index.formats.xmp.marks import SUSPECT_ROOT, TAG_ROOT, Marks, take_out_machine_tags, take_out_marks
from tagrel_index.limits import MAX_QUERY_CHARACTERS, MAX_TAGS_PER_IMAGE

log = logging.getLogger(__name__)

_IPTC_BYTES = 64
_JUNK = re.compile(r"[\x01-\x08\x0e-\x1b\x7f]")  # in IPTC or EXIF, these are a camera's leftovers and no keyword


@dataclass
class Keywords:
    tags: list[str]
    owner: str | None
    parents: list[str] = field(default_factory=list)  # the steps above hierarchical keywords that are not in `tags`
    hierarchy: list[tuple[str, str]] = field(default_factory=list)  # (tag, parent)
    rejected: list[str] = field(default_factory=list)  # the machine tags that a person removed from a sidecar
    machine_tags: list[str] = field(default_factory=list)  # those that are still there
    captions: list[str] = field(default_factory=list)  # its title and description

    @property
    def present(self) -> list[str]:
        """All the tags that an editor shows."""
        return self.with_parents + self.machine_tags

    @property
    def with_parents(self) -> list[str]:
        """The image's owner tags: a photo of `animal|bird|falcon` shows a bird and an animal too."""
        return self.tags + self.parents


@dataclass
class Sidecar:
    path: Path
    packet: Packet  # with tagrel's entries taken out
    marks: Marks

    @classmethod
    def of(cls, path: Path, packet: Packet) -> "Sidecar":
        return cls(path, packet, take_out_marks(packet))


def read_keywords(
    path: Path, more: Iterable[str] = (), options: ReadOptions | None = None, beside: Companions | None = None
) -> Keywords:
    """The image's keywords, followed by the tags in `more`. Each tag comes once, as it was first spelled.

    A keyword that cannot be a tag is left out with a warning. Raises InputError for a broken sidecar.
    """
    options, beside = options or ReadOptions(), beside or companions_of(path)
    keywords: list[Keyword] = []
    creators, marks, texts = [], [], []
    for file, around in [(path, beside), *((raw, around) for raw, around in beside.raws if looks_raw(raw))]:
        sidecars, embedded = sidecars_of(file, around), read_embedded(file, options.encoding)
        keywords += own_keywords(sidecars, image_keywords(embedded, options), options)
        loose = [tag for text in around.texts for tag in text_tags(text, options.encoding, options.list_separator)]
        documents = [takeout_document(document) for document in around.takeout]
        loose += [tag for document in documents for tag in document_tags(document)]
        texts += own_texts([sidecar.packet for sidecar in sidecars], embedded)
        texts += [text for document in documents for text in document_texts(document)]
        keywords += [(tag,) for tag in loose + object_tags(around, options)]
        packets = [*(sidecar.packet for sidecar in sidecars), embedded.packet]
        creators += [name for packet in packets for name in packet.get("dc:creator")] + embedded.older_creators()
        marks += [sidecar.marks for sidecar in sidecars]
    rejected = _usable((tag for found in marks for tag in found.rejected), path)
    parents = [step for keyword in keywords for step in reversed(keyword[:-1])]
    leaves = [*(keyword[-1] for keyword in keywords), *more]
    tags, given = _usable([*leaves, *parents], path), set(map(same, leaves))
    steps = [(same(step), same(parent)) for keyword in keywords for parent, step in pairwise(keyword)]
    hierarchy = [
        (tags[step], tags[parent]) for step, parent in steps if step != parent and tags.keys() >= {step, parent}
    ]
    # Cameras leave junk in the creator field, which is no reason to lose the keywords.
    owner = unicodedata.normalize("NFC", next((name for name in creators if name.strip()), ""))[:MAX_QUERY_CHARACTERS]
    return Keywords(
        unique(tag for key, tag in tags.items() if key in given),
        "".join(filter(str.isprintable, owner)).strip() or None,
        unique(tag for key, tag in tags.items() if key not in given),
        list(dict.fromkeys(hierarchy)),
        [tag for key, tag in rejected.items() if key not in tags],
        [tag for found in marks for tag in found.tags],
        usable_texts(texts, path),
    )


def file_keywords(file: ImageFile, options: ReadOptions) -> Keywords:
    return read_keywords(file.path, file.relative.split("/")[:-1] if options.folder_tags else (), options, file.beside)


def keywords_inside(content: bytes) -> Keywords:
    """The keywords of an image that is held in memory."""
    with TemporaryDirectory() as folder:
        path = Path(folder, "upload")
        path.write_bytes(content)
        return read_keywords(path)


def keyword_records(files: Iterable[ImageFile], options: ReadOptions) -> Iterator[Record]:
    for file in files:
        try:
            keywords = file_keywords(file, options)
        except InputError as error:
            if options.on_bad_row is None:
                raise
            options.on_bad_row(error)
            continue
        where = printable(str(file.path))
        for position, tag in enumerate(keywords.with_parents, 1):
            steps = tuple(step for step in keywords.hierarchy if step[0] == tag)
            yield Record(where, file.relative, (tag, position), keywords.owner, steps)


def sidecars_of(image: Path, beside: Companions) -> list[Sidecar]:
    """The image's sidecars. `a.xmp` is left out if it describes another file of the same stem, such as a raw file."""
    raw_beside = not is_raw(image) and any(map(is_raw, beside.siblings))
    found = []
    for path in filter(Path.exists, beside.sidecars):
        packet = Packet.of_sidecar(path, to_rewrite=False)
        made_for = [_kind(suffix) for suffix in packet.get("photoshop:SidecarForExtension")]
        if is_named_for(path, image) or _kind(image.suffix) in made_for or not (made_for or raw_beside):
            found.append(Sidecar.of(path, packet))
    return found


def is_named_for(sidecar: Path, image: Path) -> bool:
    """Whether it is `a.jpg.xmp`, which can belong to no other file."""
    return same(sidecar.stem) == same(image.name)


def image_keywords(embedded: Embedded, options: ReadOptions) -> list[Keyword]:
    """The keywords that a person put inside the image. This also removes tagrel's entries from `embedded.packet`."""
    # An editor that saves our tags into the image also copies them to IPTC.
    echoes = take_out_machine_tags(embedded.packet).echoes
    lists = listed(embedded.packet)
    known = steps_of(keyword for keywords in lists.values() for keyword in keywords) | echoes
    older = []
    for written in embedded.older_keywords():
        entry = unescaped(_JUNK.sub("\ufffd", written))
        stem, keyword = same(entry.rstrip("\ufffd")), parse(entry, FLAT)
        # IPTC cuts a long keyword short. The stump is dropped if XMP has the whole keyword.
        cut = len(written.encode()) >= _IPTC_BYTES - 3 and any(whole.startswith(stem) for whole in known)
        ours = stem in echoes or (len(keyword) > 1 and keyword[0] in (TAG_ROOT, SUSPECT_ROOT))
        if keyword and not cut and not ours:
            older.append(keyword)
    return tidied([*lists.values(), older], options.list_separator)


def own_keywords(sidecars: Sequence[Sidecar], inside: list[Keyword], options: ReadOptions) -> list[Keyword]:
    """The sidecars' keywords, and then those inside the image, unless a sidecar has a list that replaces them."""
    sources = [tidied(listed(sidecar.packet).values(), options.list_separator) for sidecar in sidecars]
    if not any(sidecar.marks.own_list for sidecar in sidecars):
        sources.append(inside)
    return [
        keyword
        for place, keywords in enumerate(sources)
        for keyword in keywords
        if not any(earlier.marks.hides(keyword) for earlier in sidecars[:place])
    ]


def _kind(suffix: str) -> str:
    kind = suffix.lower().lstrip(".")
    return {"jpeg": "jpg", "jpe": "jpg", "tiff": "tif"}.get(kind, kind)


def _usable(keywords: Iterable[str], path: Path) -> dict[str, str]:
    """The keywords that can be tags, each cleaned and keyed by its `same` form. The others get a warning."""
    usable = []
    for keyword in unique(keywords):
        try:
            if "\ufffd" in keyword:
                raise ValueError(f"the tag {cells.shown(keyword)} holds bytes that are not text")
            usable.append((keyword, cells.tag(keyword)))
        except ValueError as error:
            log.warning("%s: passing over one keyword: %s", printable(str(path)), error)
    if len(usable) > MAX_TAGS_PER_IMAGE:
        log.warning("%s: keeping the first %s of its keywords", printable(str(path)), f"{MAX_TAGS_PER_IMAGE:,}")
    return {same(keyword): tag for keyword, tag in usable[:MAX_TAGS_PER_IMAGE] if tag}
