"""The describe step: decode each image once, and store its preview and a vector for each feature set."""

import hashlib
import statistics
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field

import numpy as np
from PIL import Image
from sqlalchemy import Connection

from tagrel_index.errors import InputError, SetupError
from tagrel_index.features.decoding import decode, preview_bytes
from tagrel_index.features.extractors.sift import CODEBOOK_IMAGES
from tagrel_index.features.sets import FeatureSet
from tagrel_index.limits import MAX_VECTOR_WIDTH
from tagrel_index.pipeline import locations
from tagrel_index.pipeline.caches.workbench import Workbench
from tagrel_index.pipeline.configure import begin_first_set
from tagrel_index.store import evidence, feature_sets, images, jobs, stored_settings
from tagrel_index.store.database import Row, autocommit
from tagrel_index.store.feature_sets import StoredSet, Vectors
from tagrel_index.store.jobs import Batch


@dataclass(frozen=True)
class _Describer:
    stored: StoredSet
    features: FeatureSet | None
    codebook: bytes | None


@dataclass
class _Description:
    digest: bytes | None = None
    preview: bytes | None = None
    vectors: dict[int, Vectors] = field(default_factory=dict)
    replaces_old: bool = False


def describe(bench: Workbench, batch: Batch) -> None:
    described: dict[int, _Description] = {}
    failed: dict[int, str] = {}
    with autocommit(bench.engine) as db:
        sources = images.sources(db, batch.subjects)
        if not feature_sets.all_sets(db):
            begin_first_set(db, bench.settings, has_pixels=any(row.has_content or row.uri for row in sources))
        describers = list(_describers(bench, db))
        given = feature_sets.user_vectors(db, batch.subjects) if any(not d.features for d in describers) else {}
        for source in sources:
            try:
                if description := _describe_one(db, source, describers, given):
                    described[source.id] = description
            except InputError as error:
                failed[source.id] = str(error)
        _refuse_other_widths(db, described, failed)
    with batch.result() as db:
        held, locked = images.hold(db, [*described, *failed])
        locked |= images.hold_descriptions(db, held)[1]
        batch.postpone(db, locked)
        held -= locked
        for image_id in failed.keys() & held:
            batch.fail(db, image_id, failed[image_id])
        described = {image_id: described[image_id] for image_id in described if image_id in held}
        outdated = {image_id for image_id, description in described.items() if description.replaces_old}
        images.erase_derived(db, outdated | (failed.keys() & held))
        _store(db, described, [describer.stored for describer in describers])
        jobs.enqueue(db, "score", described, urgent=batch.urgent)
        evidence.resurvey(db, described)
        if max(described, default=0) > 1.25 * stored_settings.counter(db, "surveyed_through"):
            jobs.enqueue(db, "survey")  # tags that waited for a larger collection may be due


def _describers(bench: Workbench, db: Connection) -> Iterator[_Describer]:
    sets = feature_sets.all_sets(db)
    for stored in sets:
        try:
            features = bench.features(stored)
        except SetupError:
            if stored is sets[-1]:
                raise
            continue  # its model is gone, which is why the next set is being built
        codebook = None
        if features:
            features.prepare()
            codebook = _codebook(db, stored, features) if features.needs_codebook else None
        yield _Describer(stored, features, codebook)


def _codebook(db: Connection, stored: StoredSet, features: FeatureSet) -> bytes:
    def sample() -> Iterator[Image.Image]:
        for source in images.sources(db, images.sample_with_pixels(db, CODEBOOK_IMAGES)):
            with suppress(InputError):  # the image's own job will report it
                yield decode(_content(db, source))

    codebook = feature_sets.fitted(db, stored.id, "codebook")
    return codebook or bytes(feature_sets.fix(db, stored.id, "codebook", features.learn_codebook(sample())))


def _content(db: Connection, source: Row) -> bytes:
    return images.content(db, source.id) if source.has_content else locations.read(db, source.uri)


def _pixels(db: Connection, source: Row, describers: Sequence[_Describer]) -> tuple[bytes, bytes] | None:
    """The bytes to describe, and the digest of the original."""
    if not (source.has_content or source.uri):
        return None
    try:
        content = _content(db, source)
    except InputError as error:
        rebuilding = source.described_in and describers[-1].stored.id not in source.described_in
        if rebuilding and (preview := images.preview(db, source.id)):
            return preview, bytes(source.digest)
        if isinstance(error, locations.NotAllowedError) and not any(d.features for d in describers):
            return None  # the user's vector is all that is needed
        raise
    return content, hashlib.sha256(content).digest()


def _describe_one(
    db: Connection, source: Row, describers: Sequence[_Describer], given: Mapping[int, Vectors | None]
) -> _Description | None:
    """None when what is stored is still right."""
    content, digest = _pixels(db, source, describers) or (None, None)
    changed = digest != (source.digest and bytes(source.digest))
    description = _Description(digest, replaces_old=changed and bool(source.described_in))
    needed = changed or any(not d.features or d.stored.id not in source.described_in for d in describers)
    picture = decode(content) if content is not None and needed else None
    for describer in describers:
        set_id, features = describer.stored.id, describer.features
        if features is None and source.id in given:
            description.vectors[set_id] = _checked(given[source.id])
        elif features is None and set_id in source.described_in:
            description.replaces_old = len(describers) == 1  # the user's vector was deleted
        elif features and picture and (changed or set_id not in source.described_in):
            description.vectors[set_id] = _checked(features.describe(picture, describer.codebook))
    if not (changed or description.vectors or description.replaces_old):
        return None
    description.preview = preview_bytes(picture) if picture else None
    return description


def _checked(vector: Vectors | None) -> Vectors:
    if vector is None or len(vector) > MAX_VECTOR_WIDTH:
        raise InputError(f"its vector must be a flat list of 1 to {MAX_VECTOR_WIDTH:,} numbers")
    if not np.isfinite(vector).all():
        raise InputError("its vector holds NaN or infinity")
    return vector


def _refuse_other_widths(db: Connection, described: dict[int, _Description], failed: dict[int, str]) -> None:
    """The commonest width of a set's first batch becomes the set's."""
    for stored in feature_sets.all_sets(db):
        widths = {image: len(d.vectors[stored.id]) for image, d in described.items() if stored.id in d.vectors}
        if not widths:
            continue
        expected = stored.width or feature_sets.fix(db, stored.id, "width", statistics.mode(widths.values()))
        for image_id, width in widths.items():
            if width != expected:
                failed[image_id] = f"its vector has {width} numbers, and the collection's have {expected}"
                del described[image_id]


def _store(db: Connection, described: Mapping[int, _Description], sets: Sequence[StoredSet]) -> None:
    images.write_descriptions(db, [(image_id, d.digest, d.preview) for image_id, d in described.items()])
    for stored in sets:
        vectors = {image_id: d.vectors[stored.id] for image_id, d in described.items() if stored.id in d.vectors}
        feature_sets.write_vectors(db, stored.id, vectors)


def warm_up(bench: Workbench) -> None:
    """Load the extractors, so that the first upload does not wait for them."""
    with bench.engine.connect() as db:
        stored = feature_sets.active(db)
    if stored and (features := bench.features(stored)) and not features.needs_codebook:
        features.prepare()
        features.describe(Image.new("RGB", (32, 32)))
