"""Filling a running service with the MIRFLICKR reference vectors, as if its workers had extracted them."""

from benchmarks import mirflickr
from tagrel_index.features.sets import feature_set
from tagrel_index.store.database.connection import pairs, run
from tagrel_index.store.inputs import descriptions, feature_sets, vectors
from tagrel_index.store.inputs.descriptions import Description
from tagrel_index.store.jobs import job_queue
from tagrel_index.store.vocabulary import unsurveyed_images


def add_described(service, folder, part):
    """Import `part` ("collection" or "uploads") with the default feature set's vectors, and queue its scoring.

    This skips the describe step, which takes most of an hour on one core. The photos serve as their own previews.
    """
    service.run("import", "images", folder / part, "--no-keywords")
    _, photos = mirflickr._photos(folder, part, "siglip+dinov2", None)
    with service.engine.begin() as db:
        identity = feature_set("siglip+dinov2", None, service.settings.cache).identity
        feature_sets.create(db, "siglip+dinov2", identity, "active")
        stored = feature_sets.active(db)
        feature_sets.fix(db, stored.id, "width", photos.vectors.shape[1])
        by_key = pairs(db, "select key, id from tagrel.images")
        ids = [by_key[f"{part}/{key}"] for key in photos.keys]
        run(db, "delete from tagrel.jobs where kind = 'describe'")
        previews = ((folder / part / key).read_bytes() for key in photos.keys)
        descriptions.write(db, {image: Description(None, own) for image, own in zip(ids, previews, strict=True)})
        vectors.write(db, stored.id, dict(zip(ids, photos.vectors, strict=True)))
        job_queue.enqueue(db, "score", ids)
        unsurveyed_images.mark(db, ids)
        job_queue.enqueue(db, "survey")
