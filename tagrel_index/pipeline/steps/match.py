"""The match step: compare the new previews with all the others, and group the copies."""

import io
from collections.abc import Iterator, Mapping

import numpy as np
from PIL import Image
from sqlalchemy import Connection

from tagrel_index.features.copies import FINGERPRINT_BYTES, MOST_DISAGREEMENT, Nearest, Picture, disagreement
from tagrel_index.pipeline.caches.workbench import Workbench
from tagrel_index.store.database.connection import autocommit
from tagrel_index.store.inputs import descriptions
from tagrel_index.store.jobs import job_queue
from tagrel_index.store.jobs.job_queue import Batch
from tagrel_index.store.search import copies
from tagrel_index.store.vocabulary import unsurveyed_images

AT_ONCE = 512  # images, which share one pass over the stored fingerprints


def match(bench: Workbench, batch: Batch) -> None:
    with autocommit(bench.engine) as db:
        new = copies.unmatched(db, AT_ONCE)
        pictures = {image: picture for image, _ in new if (picture := _picture(db, image))}
        fingerprints = {image: picture.fingerprint().tobytes() for image, picture in pictures.items()}
        found = list(_copies(db, pictures, fingerprints)) if pictures else []
    with batch.result() as db:
        written = copies.write(db, new, fingerprints)
        regrouped = {each for image, other in found if image in written for each in copies.join(db, image, other)}
        # Copies vouch for each other, so what was learned from them apart is out of date.
        unsurveyed_images.mark_and_survey(db, regrouped, new_pixels=True)
        if written and len(new) == AT_ONCE:
            job_queue.enqueue(db, "match")


def _picture(db: Connection, image_id: int) -> Picture | None:
    try:
        return Picture(Image.open(io.BytesIO(descriptions.preview(db, image_id) or b"")).convert("RGB"))
    except OSError:
        return None  # the image was deleted meanwhile, or its preview is damaged


def _copies(
    db: Connection, pictures: Mapping[int, Picture], fingerprints: Mapping[int, bytes]
) -> Iterator[tuple[int, int]]:
    ids = np.array(list(pictures))
    own = np.frombuffer(b"".join(fingerprints.values()), np.uint8).reshape(len(ids), FINGERPRINT_BYTES)
    nearest = Nearest(ids, own)
    for chunk in copies.stored(db, FINGERPRINT_BYTES):
        nearest.show(*chunk)
    nearest.show(ids, own)
    for row, (image, picture) in enumerate(pictures.items()):
        for other, crop in nearest.suspects(row, picture).items():
            theirs = pictures.get(other) or _picture(db, other)
            if theirs and disagreement(picture, theirs, crop) < MOST_DISAGREEMENT:
                yield image, other
