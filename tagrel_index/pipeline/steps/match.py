"""The match step: compare the new previews with all the others, and group the copies."""

import io
from collections.abc import Iterator, Mapping

import numpy as np
from PIL import Image
from scipy.cluster.hierarchy import DisjointSet
from sqlalchemy import Connection

from tagrel_index.features.copies import FINGERPRINT_BYTES, Nearest, Picture, are_copies
from tagrel_index.pipeline.caches.workbench import Workbench
from tagrel_index.store.database.connection import autocommit
from tagrel_index.store.inputs import descriptions, parts
from tagrel_index.store.jobs import job_queue
from tagrel_index.store.jobs.job_queue import Batch
from tagrel_index.store.search import copies
from tagrel_index.store.vocabulary import unsurveyed_images

AT_ONCE = 512  # images, which share one pass over the stored fingerprints
MOST_MISSES = 3  # pictures that are laid over a new one in vain, before its other suspects are passed over


def match(bench: Workbench, batch: Batch) -> None:
    with autocommit(bench.engine) as db:
        new = copies.unmatched(db, AT_ONCE)
        files = parts.by_file(db, [image for image, _ in new])  # these are compared by their parts
        pictures = {image: picture for image, _ in new if image not in files and (picture := _picture(db, image))}
        fingerprints = {image: picture.fingerprint().tobytes() for image, picture in pictures.items()}
        found = list(_copies(db, pictures, fingerprints)) if pictures else []
    with batch.result() as db:
        written = copies.write(db, new, fingerprints)
        regrouped = {each for image, other in found if image in written for each in copies.join(db, image, other)}
        for file, twin in copies.twin_files(db, written).items():
            copies.join(db, file, twin)
        # Copies are one example, so what was learned from them apart is out of date.
        unsurveyed_images.mark_and_survey(db, regrouped, new_pixels=True)
        if written and len(new) == AT_ONCE:
            job_queue.enqueue(db, "match")


def _picture(db: Connection, image_id: int) -> Picture | None:
    """None if the image can be nobody's copy."""
    try:
        picture = Picture(Image.open(io.BytesIO(descriptions.preview(db, image_id) or b"")).convert("RGB"))
    except OSError:
        return None  # the image was deleted meanwhile, or its preview is damaged
    return None if picture.blank else picture


def _copies(
    db: Connection, pictures: Mapping[int, Picture], fingerprints: Mapping[int, bytes]
) -> Iterator[tuple[int, int]]:
    """Pairs of copies, enough to link each group."""
    ids = np.array(list(pictures))
    own = np.frombuffer(b"".join(fingerprints.values()), np.uint8).reshape(len(ids), FINGERPRINT_BYTES)
    nearest = Nearest(own)
    for chunk in copies.stored(db, FINGERPRINT_BYTES):
        nearest.show(*chunk)
    # Each is shown only those before it. Otherwise the copies in one size would fill each other's suspects, and none
    # of them would meet another size.
    nearest.show(ids, own, among=np.tri(len(ids), k=-1, dtype=bool))
    suspects = [nearest.suspects(row, picture) for row, picture in enumerate(pictures.values())]
    known = DisjointSet(set(pictures).union(*suspects))
    apart = copies.set_apart(db, pictures)
    firsts: dict[int, int] = {}
    for other, group in copies.groups_of(db, list(known)).items():
        known.merge(other, firsts.setdefault(group, other))
    for (image, picture), layings in zip(pictures.items(), suspects, strict=True):
        misses = 0
        for other, ways in layings.items():
            if misses < MOST_MISSES and not known.connected(image, other) and frozenset((image, other)) not in apart:
                theirs = pictures.get(other) or _picture(db, other)
                if theirs and any(are_copies(picture, theirs.turned(turn), crop) for turn, crop in ways):
                    known.merge(image, other)
                    yield image, other
                else:
                    misses += 1
