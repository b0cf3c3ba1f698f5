"""Refusing the vectors that do not fit a feature set, each for its own image alone."""

import statistics
from collections.abc import Mapping

import numpy as np
from sqlalchemy import Connection

from tagrel_index.limits import MAX_VECTOR_LENGTH_RATIO, MAX_VECTOR_VALUE
from tagrel_index.pipeline.caches.samples import relative_lengths
from tagrel_index.store.inputs import feature_sets, vectors
from tagrel_index.store.inputs.feature_sets import StoredSet
from tagrel_index.store.inputs.vectors import Vectors

COMPARED_WITH = 32
"""A batch's vectors are measured against each other, and against this many stored ones."""


def refusals(db: Connection, stored: StoredSet, offered: Mapping[int, Vectors]) -> dict[int, str]:
    """The cause for each image that is refused. The commonest width of a set's first batch becomes the set's."""
    refused = {image: cause for image, vector in offered.items() if (cause := _wrong_numbers(vector))}
    rest = {image: vector for image, vector in offered.items() if image not in refused}
    if not rest:
        return refused
    width = stored.width or feature_sets.fix(db, stored.id, "width", statistics.mode(map(len, rest.values())))
    for image in [image for image, vector in rest.items() if len(vector) != width]:
        refused[image] = f"its vector has {len(rest.pop(image))} numbers, and the collection's have {width}"
    _, known = vectors.read(db, stored._replace(width=width), vectors.shuffled(db, stored.id, COMPARED_WITH)[0])
    matrix = np.array(list(rest.values()), dtype=np.float32).reshape(-1, width)
    ratios = relative_lengths(matrix, np.vstack([matrix, known]))
    lengths = zip(rest, ratios.tolist(), strict=True)
    return refused | {image: too_long(ratio) for image, ratio in lengths if ratio > MAX_VECTOR_LENGTH_RATIO}


def too_long(ratio: float) -> str:
    limit = MAX_VECTOR_LENGTH_RATIO
    return f"its vector is {ratio:,.0f} times as long as the collection's usual one, and the limit is {limit}"


def _wrong_numbers(vector: Vectors) -> str | None:
    if not np.isfinite(vector).all():
        return "its vector holds NaN or infinity"
    if (largest := np.abs(vector).max()) > MAX_VECTOR_VALUE:
        return f"its vector holds {largest:.1e}, and the limit is {MAX_VECTOR_VALUE:.0e}"
    return None
