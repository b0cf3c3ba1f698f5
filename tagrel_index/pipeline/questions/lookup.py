"""Questions that need the vectors: every image's score for a tag, images like a phrase, and images like an image."""

from collections.abc import Iterator, Sequence

import numpy as np
from sqlalchemy import Connection

from tagrel_index.errors import InputError, SetupError
from tagrel_index.limits import MAX_QUERY_CHARACTERS
from tagrel_index.pipeline.caches.workbench import Workbench
from tagrel_index.store import (
    feature_sets,
    images,
    models,
    name_vectors,
    releases,
    tag_status,
    vectors,
)
from tagrel_index.store.feature_sets import StoredSet
from tagrel_index.store.vectors import Ids, Vectors

CHUNK = 2000


def active_set(db: Connection) -> StoredSet:
    stored = feature_sets.active(db)
    if stored is None or stored.width is None:
        raise InputError("no image has been described yet. Run `tagrel index FOLDER` first.")
    return stored


def all_scores(bench: Workbench, db: Connection, tags: Sequence[str]) -> Iterator[tuple[str, str, float, float]]:
    """(image, tag as asked, score, probability) for every image. Wrong tags are refused before the first row."""
    asked = {}
    for tag in tags:
        if (model := models.active(db, tag)) is None:
            raise tag_status.no_model(db, tag)
        asked[tag] = model.id
    stored = active_set(db)
    wanted = releases.with_families(releases.in_service(db), set(asked.values()))
    readable = bench.scorers.score(db, stored, wanted, np.zeros((1, stored.width or 1), np.float32)).entries
    columns = {entry.model_id: column for column, entry in enumerate(readable)}
    for tag in (tag for tag in asked if asked[tag] not in columns):
        raise SetupError(f"the model of {tag!r} is damaged, and queued for training. Run `tagrel wait`.")

    def rows() -> Iterator[tuple[str, str, float, float]]:
        for ids, matrix in _chunks(db, stored, vectors.shuffled(db, stored.id)[0]):
            keys, scores = images.keys(db, ids.tolist()), bench.scorers.score(db, stored, wanted, matrix).scores
            for image, score, probability in zip(
                ids.tolist(), scores.score.tolist(), scores.probability.tolist(), strict=True
            ):
                if image in keys:
                    for tag, model_id in asked.items():
                        yield (
                            keys[image],
                            tag,
                            round(score[columns[model_id]], 6),
                            round(probability[columns[model_id]], 6),
                        )

    return rows()


def images_for_phrase(bench: Workbench, db: Connection, phrase: str, limit: int) -> list[tuple[int, str, float]]:
    """(id, key, cosine) of the images that fit a phrase best."""
    phrase = " ".join(phrase.split())
    if not 0 < len(phrase) <= MAX_QUERY_CHARACTERS:
        raise InputError(f'give a phrase of 1 to {MAX_QUERY_CHARACTERS} characters, such as "dog on a beach"')
    stored = active_set(db)
    features = bench.features(stored)
    if features is None or not features.has_names:
        raise InputError(
            f"text search needs an image-text model, and this collection uses {stored.name}. "
            "Search by tag, or switch with `tagrel settings features siglip+dinov2`."
        )
    direction = name_vectors.read(db, stored.id, [phrase]).get(phrase)
    if direction is None:
        features.prepare()
        direction = features.embed_names([phrase])[0]
    if not direction.any():
        raise InputError(f"the image-text model cannot read {phrase!r}; try it in English")
    ids, cosines = _products(bench, db, stored, direction, unit=False)
    return _best(db, ids, cosines, limit)


def similar_images(
    bench: Workbench, db: Connection, image_id: int, limit: int, in_sample: bool = False
) -> list[tuple[int, str, float]]:
    """(id, key, cosine) of the images most like this one. The sample alone answers at once, at any size."""
    stored = active_set(db)
    _, own = vectors.read(db, stored, [image_id])
    if not len(own):
        raise InputError("the image has not been described; `tagrel status` says why")
    ids, cosines = _products(bench, db, stored, own[0] / max(np.linalg.norm(own[0]), 1e-12), True, in_sample)
    return _best(db, ids[ids != image_id], cosines[ids != image_id], limit)


def _chunks(db: Connection, stored: StoredSet, ids: Ids) -> Iterator[tuple[Ids, Vectors]]:
    for start in range(0, len(ids), CHUNK):
        yield vectors.read(db, stored, ids[start : start + CHUNK])


def _products(
    bench: Workbench, db: Connection, stored: StoredSet, direction: Vectors, unit: bool, in_sample: bool = False
) -> tuple[Ids, Vectors]:
    """An exact scan: the sample from memory, and what lies beyond it from the database."""

    def product(ids: Ids, matrix: Vectors) -> tuple[Ids, Vectors]:
        lengths = np.sqrt(np.einsum("ij,ij->i", matrix, matrix)).clip(1e-12) if unit else 1
        return ids, matrix @ direction / lengths

    sample = bench.samples.current(db, stored)
    parts = [product(sample.ids, sample.vectors)]
    if not (sample.whole or in_sample):
        rest = np.setdiff1d(vectors.shuffled(db, stored.id)[0], sample.ids, assume_unique=True)
        parts += [product(*chunk) for chunk in _chunks(db, stored, rest)]
    return np.concatenate([ids for ids, _ in parts]), np.concatenate([values for _, values in parts])


def _best(db: Connection, ids: Ids, values: Vectors, limit: int) -> list[tuple[int, str, float]]:
    order = np.argsort(-values, kind="stable")[:limit]
    keys = images.keys(db, ids[order].tolist())
    best = zip(ids[order].tolist(), values[order].tolist(), strict=True)
    return [(image, keys[image], round(cosine, 6)) for image, cosine in best if image in keys]
