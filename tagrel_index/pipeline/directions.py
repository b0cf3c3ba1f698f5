"""A phrase or a picture as a vector that `tagrel.search` can rank by."""

import numpy as np
from sqlalchemy import Connection

from tagrel_index.errors import InputError
from tagrel_index.features.parts.files import first_picture
from tagrel_index.limits import MAX_QUERY_CHARACTERS
from tagrel_index.pipeline.caches.workbench import Workbench
from tagrel_index.store.inputs import feature_sets, vectors
from tagrel_index.store.inputs.feature_sets import active_set
from tagrel_index.store.models import name_vectors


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


def of_picture(bench: Workbench, db: Connection, content: bytes) -> list[float]:
    stored = active_set(db)
    features = bench.features(stored)
    if features is None:
        raise InputError(
            "this collection brings its own vectors, so tagrel cannot describe a picture. "
            "Give its vector to tagrel.search as like_vector."
        )
    picture = first_picture(content)
    features.prepare()
    codebook = feature_sets.fitted(db, stored.id, "codebook") if features.needs_codebook else None
    return [float(number) for number in features.describe(picture, codebook)]
