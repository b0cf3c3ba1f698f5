"""Working out one image's preview and vectors. Nothing here changes what is stored of an image."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field

import numpy as np
from PIL import Image
from sqlalchemy import Connection

from tagrel_index.errors import InputError, NotAllowedError, OutOfReachError, SetupError
from tagrel_index.features.decoding import decode
from tagrel_index.features.extractors.sift import CODEBOOK_IMAGES
from tagrel_index.features.parts.files import PREVIEW_SIZE, Previews, previews
from tagrel_index.features.sets import FeatureSet
from tagrel_index.limits import MAX_VECTOR_WIDTH
from tagrel_index.pipeline.caches.workbench import Workbench
from tagrel_index.pipeline.steps.describe.originals import Originals
from tagrel_index.store.inputs import descriptions, feature_sets, images, parts, user_vectors
from tagrel_index.store.inputs.descriptions import Description
from tagrel_index.store.inputs.feature_sets import StoredSet
from tagrel_index.store.inputs.images import Source
from tagrel_index.store.inputs.vectors import Vectors


@dataclass
class Update:
    """What to store of an image. Whatever it does not name stays as it is."""

    description: Description | None = None
    vectors: dict[int, Vectors] = field(default_factory=dict)
    """By feature set."""
    windows: dict[int, np.void] = field(default_factory=dict)
    """For those of the sets that have them."""
    withdrawn: set[int] = field(default_factory=set)
    """The sets in which it has no vector any more, because a person took its pixels or its own vector away."""
    split: Previews | None = None
    """The pictures of a file that has pages or scenes, or had them."""


@dataclass(frozen=True)
class _Extractor:
    set_id: int
    features: FeatureSet
    codebook: bytes | None


class Describer:
    """Describes the images of one batch, in the active feature set and in the next one."""

    def __init__(self, bench: Workbench, db: Connection, sets: Sequence[StoredSet], image_ids: Sequence[int]) -> None:
        self._db = db
        self._extractors = list(_extractors(bench, db, sets))
        self.has_text_model = any(extractor.features.has_names for extractor in self._extractors)
        self._user_sets = [stored for stored in sets if stored.from_user]
        self._put_off: defaultdict[_Extractor, list[tuple[Update, Image.Image]]] = defaultdict(list)
        self.given = user_vectors.read(db, image_ids) if self._user_sets else {}

    def describe(self, source: Source) -> Update:
        """For an image that is new, or whose pixels may have changed."""
        update = self._from_user(source, just_written=not source.described)
        if source.file_id:
            self._extract(self._extractors, source, self._preview_of_part(source), update)
            return update
        try:
            digest, found = self._read(source)
        except NotAllowedError:
            if self._extractors:
                raise
            # The user's vector is all that is needed.
            update.description = Description(None, None) if update.vectors and not source.described else None
            return update
        picture, preview = found.picture, found.whole
        # A user's own vector stands for a whole file, so its parts are of use only to an extractor.
        if source.has_parts or (found.parts and self._extractors):
            update.split = found
        same_file = digest == (source.digest and bytes(source.digest))
        # The same file gives another preview if an earlier release read it wrongly.
        changed = not same_file or (preview is not None and preview != descriptions.preview(self._db, source.id))
        due = self._extractors if changed else self._lacking(source)
        if picture:
            self._extract(due, source, picture, update)
        else:
            update.withdrawn |= {extractor.set_id for extractor in self._extractors}
        if changed or (update.vectors and not source.described):
            update.description = Description(digest, preview)
        return update

    def redescribe(self, source: Source, may_wait: bool) -> Update:
        """For an image whose pixels are known, and that needs a vector in a new set or was given one."""
        if not source.described:
            return self.describe(source)
        update = self._from_user(source, just_written=True)
        if source.has_pixels and not source.has_parts and (due := self._lacking(source)):
            found = self._original_or_preview(source, may_wait)
            if found.picture:
                self._extract(due, source, found.picture, update)
            else:  # it has had only a vector of the user's
                update.split = found
        return update

    def finish(self) -> None:
        """Complete the updates given so far. A GPU gets all their pictures in one call."""
        while self._put_off:
            extractor, waiting = self._put_off.popitem()
            found = extractor.features.describe_all([picture for _, picture in waiting], extractor.codebook)
            for (update, _), vector in zip(waiting, found, strict=True):
                update.vectors[extractor.set_id] = vector

    def _extract(self, extractors: Sequence[_Extractor], source: Source, picture: Image.Image, update: Update) -> None:
        for extractor in extractors:
            if extractor.features.batches:
                self._put_off[extractor].append((update, picture))
            else:
                seen = self._large_enough(source, picture, extractor.features.pixels_wanted(picture))
                update.vectors[extractor.set_id], windows = extractor.features.look(seen, extractor.codebook)
                if windows is not None:
                    update.windows[extractor.set_id] = windows

    def _large_enough(self, source: Source, picture: Image.Image, size: int) -> Image.Image:
        """A panorama is only a strip at the usual size, so it is decoded again, if its original is within reach."""
        if size > max(picture.size) and not source.file_id:  # a long file would be read again for each of its parts
            with suppress(InputError), Originals(self._db) as originals:
                return originals.picture(source, size)
        return picture

    def _lacking(self, source: Source) -> list[_Extractor]:
        return [extractor for extractor in self._extractors if source.revision_in(extractor.set_id) is None]

    def _read(self, source: Source) -> tuple[bytes | None, Previews]:
        """The digest and the pictures of an image's file."""
        if not source.has_pixels:
            return None, Previews(None, None, [])
        with Originals(self._db) as originals, originals.reader(source) as reader:
            return originals.digest(source), previews(reader)

    def _preview_of_part(self, source: Source) -> Image.Image:
        """Its file's job has stored it, so that a long file is decoded only once."""
        if (preview := descriptions.preview(self._db, source.id)) is None:
            raise InputError(parts.damage(self._db, source.id) or "workers write the rows that have a file_id")
        return decode(preview)

    def _original_or_preview(self, source: Source, may_wait: bool) -> Previews:
        if source.file_id:
            return Previews(None, self._preview_of_part(source), [])
        try:
            return self._read(source)[1]
        except InputError as error:
            preview = descriptions.preview(self._db, source.id)
            if preview is None or (may_wait and isinstance(error, OutOfReachError)):
                raise
            return Previews(preview, decode(preview), [])

    def _from_user(self, source: Source, just_written: bool) -> Update:
        if source.id not in self.given:
            return Update(withdrawn={stored.id for stored in self._user_sets})
        vector = self.given[source.id].vector
        if vector is None or len(vector) > MAX_VECTOR_WIDTH:
            raise InputError(f"its vector must be a flat list of 1 to {MAX_VECTOR_WIDTH:,} numbers")
        if len(self._user_sets) == 1:
            return Update(vectors={self._user_sets[0].id: vector})
        # One table feeds two sets. What was there before the change belongs to the old set, and what is written after
        # it to the new. A new image serves in the old set too, if it fits, so that it has tags until the switch.
        old, new = self._user_sets
        update = Update(vectors={new.id: vector} if just_written else {})
        if source.revision_in(old.id) is None and len(vector) == old.width:
            update.vectors[old.id] = vector
        return update


def _extractors(bench: Workbench, db: Connection, sets: Sequence[StoredSet]) -> Iterator[_Extractor]:
    for stored in sets:
        if stored is not sets[-1] and stored.width is None:
            continue  # it was given up before its first vector, perhaps because its model cannot be had
        try:
            features = bench.features(stored)
        except SetupError:
            if stored is sets[-1]:
                raise
            continue  # its model is gone, which is why there is a next set
        if features:
            features.prepare()
            yield _Extractor(stored.id, features, _codebook(db, stored, features) if features.needs_codebook else None)


def _codebook(db: Connection, stored: StoredSet, features: FeatureSet) -> bytes:
    def sample() -> Iterator[Image.Image]:
        for source in images.sources(db, images.sample_with_pixels(db, CODEBOOK_IMAGES)):
            with suppress(InputError), Originals(db) as originals:  # the image's own job will report an error
                yield originals.picture(source, PREVIEW_SIZE)

    codebook = feature_sets.fitted(db, stored.id, "codebook")
    return codebook or bytes(feature_sets.fix(db, stored.id, "codebook", features.learn_codebook(sample())))


def warm_up(bench: Workbench) -> None:
    """Load the extractors, so that the first upload does not wait for them."""
    with bench.engine.connect() as db:
        stored = feature_sets.active(db)
    if stored and (features := bench.features(stored)) and not features.needs_codebook:
        features.prepare()
        features.describe(Image.new("RGB", (32, 32)))
