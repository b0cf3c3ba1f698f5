"""A phrase or a picture as a vector that `tagrel.search` can rank by."""

from collections.abc import Sequence

import numpy as np
from PIL.Image import Image
from sqlalchemy import Connection

from tagrel_index.errors import InputError
from tagrel_index.features.extractor import unit
from tagrel_index.limits import MAX_QUERY_CHARACTERS
from tagrel_index.pipeline.caches.workbench import Workbench
from tagrel_index.store.inputs import descriptions, feature_sets, vectors
from tagrel_index.store.inputs.feature_sets import active_set
from tagrel_index.store.models import name_vectors
from tagrel_index.store.search import searches

LOOKED_THROUGH = 2000
"""A crop's pixels are sought in this many of the images that its features find."""
MOST_SOURCES = 10  # a blank crop fits many


def of_phrase(bench: Workbench, db: Connection, phrase: str) -> list[float]:
    """Its product with an image's unit vector is the cosine between the two in the image-text model."""
    phrase = " ".join(phrase.split())
    if not 0 < len(phrase) <= MAX_QUERY_CHARACTERS:
        raise InputError(f'give a phrase of 1 to {MAX_QUERY_CHARACTERS} characters, such as "dog on a beach"')
    stored = active_set(db)
    features = bench.features(stored)
    if features is None or not features.has_names:
        raise InputError(
            f"text search needs an image-text model, and this collection uses {stored.name}. "
            "Search by tag, or switch with `tagrel settings features regions`."
        )
    direction = name_vectors.read(db, stored.id, [phrase]).get(phrase)
    if direction is None:
        features.prepare()
        direction = features.embed_names([phrase])[0]
    if not direction.any():
        raise InputError(f"the image-text model cannot read {phrase!r}; try it in English, or use siglip2+dinov2")
    # A set that reads text is made of unit vectors with fixed weights, so any of its vectors has the length of all.
    _, some = vectors.read(db, stored, vectors.shuffled(db, stored.id, 1)[0])
    return [float(number) for number in direction * (np.linalg.norm(some) or 1)]


def of_picture(bench: Workbench, db: Connection, picture: Image) -> list[float]:
    stored = active_set(db)
    features = bench.features(stored)
    if features is None:
        raise InputError(
            "this collection brings its own vectors, so tagrel cannot describe a picture. "
            "Give its vector to tagrel.search as like_vector."
        )
    features.prepare()
    codebook = feature_sets.fitted(db, stored.id, "codebook") if features.needs_codebook else None
    return [float(number) for number in features.describe(picture, codebook)]


def on_windows(
    bench: Workbench, db: Connection, phrase_vector: Sequence[float] | None, like_vector: Sequence[float] | None
) -> list[float] | None:
    """The `window_weights` that go with these vectors. None if there is neither, or if the images have no windows."""
    features = bench.features(active_set(db)) if phrase_vector or like_vector else None
    if features is None or features.window_axes is None:
        return None
    parts = [np.array(phrase_vector, np.float32) @ features.window_axes] if phrase_vector else []
    parts += [features.on_windows(np.array(like_vector, np.float32))] if like_vector else []
    return [float(weight) for weight in unit(np.array(parts)).sum(axis=0)]


def sources_of(
    db: Connection, crop: Image, vector: list[float], window_weights: list[float] | None
) -> dict[str, list[float]]:
    """The images that a picture was cut from, each with the box, best first. Without windows there are none."""
    if window_weights is None:
        return {}
    from tagrel_index.features.crops import find_sources  # numba is slow to import

    query = searches.Query(like_vector=vector, window_weights=window_weights)
    previews = descriptions.previews(db, [row.image_key for row in searches.find(db, query, LOOKED_THROUGH)])
    found = find_sources(crop, {key: preview for key, preview in previews.items() if preview})
    return {source.key: list(source.box) for source in found[:MOST_SOURCES]}
