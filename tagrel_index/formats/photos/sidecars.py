"""Giving tags back as XMP sidecars. The image itself is never written.

Each write first removes all of tagrel's entries from the sidecar, which leaves what people have put there, and then
adds tagrel's entries afresh. So the metadata that was copied from the image stays up to date, and a person's edits
survive every export.
"""

from collections.abc import Callable, Collection, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Literal

from tagrel_index.boxes import Box
from tagrel_index.errors import InputError
from tagrel_index.formats.companions import IMAGE_SUFFIXES, Companions, companions_of, is_raw
from tagrel_index.formats.folders import in_photo_library
from tagrel_index.formats.options import ReadOptions
from tagrel_index.formats.photos.embedded import read_embedded
from tagrel_index.formats.photos.frames import Frame, stored_frame
from tagrel_index.formats.photos.keywords import Sidecar, image_keywords, is_named_for, own_keywords, sidecars_of
from tagrel_index.formats.photos.saving import check_writable, save
from tagrel_index.formats.photos.seeding import copy_keywords, copy_properties
from tagrel_index.formats.xmp import marks as record
from tagrel_index.formats.xmp.document import NOT_XML, Packet, escaped, same
from tagrel_index.formats.xmp.keyword_lists import DIGIKAM, FLAT, SEPARATORS, steps_of, unique
from tagrel_index.formats.xmp.regions import REGIONS, Region, add_regions

Naming = Literal["append", "replace"]


def remove_machine_tags(image: Path, beside: Companions | None = None, options: ReadOptions | None = None) -> bool:
    """Take all that tagrel wrote out of the image's sidecars, and delete one that held nothing else. True if any."""
    beside, options = beside or companions_of(image), options or ReadOptions()
    # The raw file's sidecars are cleaned too. It may have been indexed as a photo of its own, before its JPEG came or
    # by an earlier release of tagrel.
    of_raws = [remove_machine_tags(raw, around, options) for raw, around in beside.raws]
    removed = any(of_raws)
    for path in beside.sidecars:
        others = [sidecar for sidecar in sidecars_of(image, beside) if sidecar.path != path]
        draft = Draft(image, path, others, options)
        draft.rejected.clear()
        removed |= draft.save([], [], {}, {})
    return removed


class Draft:
    """One sidecar, read and ready to be saved once."""

    def __init__(self, image: Path, path: Path, others: list[Sidecar], options: ReadOptions) -> None:
        packet = Packet.of_sidecar(path, to_rewrite=True) if path.exists() else Packet()
        self.path, self._image, self._others, self._before = path, image, others, packet.contents()
        self._sidecar, self._embedded = Sidecar.of(path, packet), read_embedded(image, options.encoding)
        self._inside = image_keywords(self._embedded, options)
        self._own = own_keywords([self._sidecar, *others], self._inside, options)
        self._theirs = steps_of(self._own)
        removed = unique(tag for sidecar in (self._sidecar, *others) for tag in sidecar.marks.rejected)
        self.rejected = [tag for tag in removed if same(tag) not in self._theirs]
        """The machine tags that a person removed. They are not written again while they are in this list."""
        self._was_written = packet.contents() != self._before

    @classmethod
    def for_image(cls, image: Path, beside: Companions, naming: Naming, options: ReadOptions) -> "Draft":
        """`naming` chooses `a.jpg.xmp` (append) or `a.xmp` (replace). Append reuses an `a.xmp` that stands alone."""
        if not image.is_file():
            raise InputError(f"{image}: the image is not there, so it gets no sidecar")
        sidecars = sidecars_of(image, beside)
        path = _target(image, beside, [sidecar.path for sidecar in sidecars], naming)
        if in_photo_library(path):
            raise InputError(f"{image}: it is inside a photo library, which only its own program may write in")
        return cls(image, path, [sidecar for sidecar in sidecars if sidecar.path != path], options)

    def save(
        self,
        tags: Sequence[str] | None = None,
        suspects: Sequence[str] | None = None,
        scores: Mapping[str, float] | None = None,
        boxes: Mapping[str, Box] | None = None,
    ) -> bool:
        """Write the sidecar, and return whether the file changed.

        None leaves that part as it is. A tag that a person has already given is not written as a machine tag.
        `boxes` are in the upright picture.
        """
        packet, marks = self._sidecar.packet, self._sidecar.marks
        barred = self._theirs | set(map(same, self.rejected))
        results = {
            record.TAGS: [tag for tag in unique(marks.tags if tags is None else tags) if same(tag) not in barred],
            record.SUSPECTS: unique(marks.suspects if suspects is None else suspects),
            record.SCORES: marks.scores if scores is None else [f"{tag}={p:.4f}" for tag, p in scores.items()],
            record.REJECTED_TAGS: self.rejected,
        }
        if any(NOT_XML.search(escaped(value)) for values in results.values() for value in values):
            raise InputError(f"{self.path}: a tag holds a NUL character or is not valid Unicode")
        regions = self._regions(boxes)
        holds_results = any(results.values()) or bool(regions)
        if not holds_results and not self._was_written:
            return False
        if not (holds_results or packet.names() or marks.deleted or marks.edited or marks.own_list):
            self._on_disk(self._delete)
            return True
        mended = packet.make_ordered(DIGIKAM)  # the first release made it a Bag, which digiKam does not read
        self._fill(results)
        if regions:
            sources = [*(sidecar.packet for sidecar in self._others), self._embedded.packet]
            add_regions(packet, regions, self._frame.size, [] if REGIONS in marks.edited else sources)
        if not holds_results:
            self._hand_over()
        if packet.contents() == self._before and not mended:
            return False
        self._on_disk(lambda: save(self.path, packet.to_bytes(), like=self._image))
        return True

    @cached_property
    def _frame(self) -> Frame:
        return stored_frame(self._image, self._embedded)

    def _regions(self, boxes: Mapping[str, Box] | None) -> list[Region]:
        regions = self._sidecar.marks.regions
        if boxes is not None and self._image.suffix.lower() in IMAGE_SUFFIXES:  # regions are for still pictures
            regions = [Region(tag, box.turned_back(self._frame.orientation)) for tag, box in boxes.items()]
        rejected = set(map(same, self.rejected))
        return [region for region in regions if same(region.name) not in rejected]

    def _fill(self, results: Mapping[str, list[str]]) -> None:
        packet, marks = self._sidecar.packet, self._sidecar.marks
        tags, others = results[record.TAGS], [sidecar.packet for sidecar in self._others]
        suspects = [tag for tag in results[record.SUSPECTS] if same(tag) not in marks.dismissed]
        # If a person has edited a list into which keywords were copied, the copies must go back even when there are no
        # machine tags. Otherwise the list would hold only what the person added.
        edited = marks.deleted or any(map(packet.has, marks.copied_lists))
        if marks.seeded:
            copy_properties(packet, marks, others, self._embedded)
        if tags or suspects or marks.seeded or edited:
            sources = others if marks.own_list else [*others, self._embedded.packet]
            for name in copy_keywords(packet, marks, self._own, sources):
                if name == FLAT:
                    packet.add(name, tags)
                else:
                    packet.add(name, (record.branch_entry(record.TAG_ROOT, tag, name) for tag in tags))
                    packet.add(name, (record.branch_entry(record.SUSPECT_ROOT, tag, name) for tag in suspects))
        for name, values in results.items():
            packet.add(name, values)
        packet.add(record.LAST_TAGS_LIST, packet.get(DIGIKAM))
        packet.add(record.DELETED_KEYWORDS, unique(map("|".join, marks.deleted)))
        if marks.own_list and self._inside:
            packet.put(record.OWN_LIST, "True")

    def _hand_over(self) -> None:
        """Remove tagrel's own properties from a sidecar that a person has added to. The copied metadata stays."""
        packet, marks = self._sidecar.packet, self._sidecar.marks
        if (marks.own_list or marks.deleted) and not any(map(packet.has, SEPARATORS)):
            packet.list_of(FLAT)  # with no list at all, the image's keywords would come back
        packet.disown()

    def _delete(self) -> None:
        check_writable(self.path)
        if self.path.is_symlink():
            save(self.path, Packet().to_bytes(), like=self._image)
        else:
            self.path.unlink()

    def _on_disk(self, change: Callable[[], None]) -> None:
        try:
            change()
        except OSError as error:
            raise InputError(f"{self.path}: cannot write the sidecar: {error.strerror}") from error


def _target(image: Path, beside: Companions, readable: Collection[Path], naming: Naming) -> Path:
    appended = next((path for path in readable if is_named_for(path, image)), image.with_name(image.name + ".xmp"))
    short = next((path for path in beside.sidecars if not is_named_for(path, image)), None)
    if naming == "append" and (appended in readable or short is None):
        return appended
    # By Adobe's custom, a.xmp is the raw file's when there is one.
    rivals = [sibling for sibling in beside.siblings if is_raw(sibling) or not is_raw(image)]
    twins = [rival for rival in rivals if rival.suffix.lower() in IMAGE_SUFFIXES and not is_raw(rival)]
    if naming == "replace" and twins and twins == rivals:
        raise InputError(
            f"{image}: it would share {image.stem}.xmp with {twins[0].name}; name sidecars {appended.name}"
        )
    if rivals or (short is not None and short not in readable):
        return appended
    return short or image.with_suffix(".xmp")
