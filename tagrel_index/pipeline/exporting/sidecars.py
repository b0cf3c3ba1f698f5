"""Writing results to XMP sidecars, and storing the tags that people removed from sidecars as judgments."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path

from sqlalchemy import Connection

from tagrel_index.boxes import Box
from tagrel_index.errors import InputError
from tagrel_index.formats.companions import Companions, Listing
from tagrel_index.formats.folders import in_photo_library
from tagrel_index.formats.options import ReadOptions
from tagrel_index.formats.photos.keywords import Keywords, read_keywords
from tagrel_index.formats.photos.sidecars import Draft, Naming, remove_machine_tags
from tagrel_index.formats.xmp.document import same
from tagrel_index.formats.xmp.keyword_lists import unique
from tagrel_index.pipeline.locations import allowed_path, local_path
from tagrel_index.store.inputs import sidecar_contents, sidecar_rejections
from tagrel_index.store.inputs.sidecar_contents import Sidecar
from tagrel_index.store.inputs.sidecar_rejections import Removals, Seen

# Images come in the order of their keys, so a folder's listing is needed again only after those of its subfolders.
_LISTINGS_KEPT = 64


@dataclass(frozen=True)
class _Photo:
    stored: Sidecar
    path: Path
    beside: Companions
    reading: ReadOptions


@dataclass
class SidecarExport:
    """One pass over the images. Each method returns how many sidecars had which outcome."""

    db: Connection
    on_error: Callable[[InputError], None]
    track: Callable[[Iterable[Sidecar]], Iterable[Sidecar]] = iter
    removals: Removals = field(default_factory=Removals)
    """What became of the machine tags that were found removed from sidecars."""

    def write(self, what: str, naming: Naming = "append", tags: Sequence[str] = ()) -> Counter[str]:
        """Write `what`: annotations or boxes, perhaps certified, or suspects or scores. The rest of a sidecar stays."""
        return self._for_each_photo(what, tags, lambda photo: self._write(photo, what, naming))

    def remove(self) -> Counter[str]:
        return self._for_each_photo("nothing", (), self._remove)

    def _write(self, photo: _Photo, what: str, naming: Naming) -> str:
        if in_photo_library(photo.path.parent):
            return "inside a photo library"
        draft, content = Draft.for_image(photo.path, photo.beside, naming, photo.reading), photo.stored.content
        keywords = self._store_rejections(photo) if draft.rejected or photo.stored.rejected else None
        if what == "suspects":
            changed = draft.save(suspects=content or [])
        elif what == "scores":
            changed = draft.save(scores=content or {})
        elif what in ("boxes", "certified boxes"):
            boxes = {tag: Box(*edges) for tag, edges in (content or {}).items()}
            changed = draft.save(boxes={tag: box for tag, box in boxes.items() if box.is_detail})
        elif keywords is None:
            changed = draft.save(content or [])
        else:
            overruled = set(map(same, sidecar_rejections.overruled(self.db, photo.stored.key)))
            # A tag whose removal is not settled stays out, even where the sidecar has lost its record of that.
            rejected = unique([*draft.rejected, *sidecar_rejections.unsettled(self.db, photo.stored.key)])
            draft.rejected = [tag for tag in rejected if same(tag) not in overruled]
            put_back = [tag for tag in photo.stored.rejected if tag in keywords.machine_tags]
            changed = draft.save([*(content or []), *put_back])
            # This forgets the overruled rejections, so that removing such a tag a second time counts as a new "no".
            self._store_rejections(photo)
        return "changed" if changed else "unchanged"

    def _remove(self, photo: _Photo) -> str:
        if photo.beside.sidecars:
            self._store_rejections(photo)  # the sidecars' record of what people removed is about to be deleted
        return "changed" if remove_machine_tags(photo.path, photo.beside, photo.reading) else "unchanged"

    def _store_rejections(self, photo: _Photo) -> Keywords:
        """Store the photo's rejected tags, as an import would."""
        keywords = read_keywords(photo.path, (), photo.reading, photo.beside)
        if keywords.rejected or photo.stored.rejected:
            with self.db.engine.begin() as writing:  # a commit on our own connection would end its stream of images
                seen = Seen(photo.stored.key, keywords.rejected, keywords.present, keywords.machine_tags)
                sidecar_rejections.follow(writing, [seen])
        return keywords

    def _for_each_photo(self, what: str, tags: Sequence[str], change: Callable[[_Photo], str]) -> Counter[str]:
        counts: Counter[str] = Counter()
        listing = lru_cache(_LISTINGS_KEPT)(Listing.of)
        for stored in self.track(sidecar_contents.by_image(self.db, what, tags)):
            path = local_path(stored.uri or "")
            try:
                if path is None or not path.is_file():
                    counts["without a file"] += 1
                    continue
                # Whoever may insert images chose this uri, so both the image and the sidecar's folder must lie under a
                # root.
                allowed_path(self.db, path)
                allowed_path(self.db, path.parent)
                beside = listing(path.parent).companions(path.name)
                reading = ReadOptions(encoding=stored.encoding, list_separator=stored.list_separator)
                counts[change(_Photo(stored, path, beside, reading))] += 1
            except (InputError, OSError) as error:
                counts["failed"] += 1
                self.on_error(error if isinstance(error, InputError) else InputError(f"{path}: {error.strerror}"))
        with self.db.engine.begin() as writing:
            self.removals = sidecar_rejections.settle(writing)
        return counts
