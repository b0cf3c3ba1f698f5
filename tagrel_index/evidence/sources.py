"""Who gave which images a tag."""

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from tagrel_index.arrays import Ints
from tagrel_index.evidence.collection import Collection, column
from tagrel_index.evidence.semantic import owner_tags_by_image


def carriers(collection: Collection, source: str, tags: list[int]) -> Ints:
    """The rows to which the source gives any of the tags."""
    matrix = collection.evidence[source]
    return np.unique(np.concatenate([np.empty(0, dtype=int), *(column(matrix, tag)[0] for tag in tags)]))


def batches(collection: Collection) -> Ints:
    """(n,): a number that images share when one owner gave them all the same tags."""
    numbers = np.arange(len(collection.vectors))
    if "owner" in collection.evidence:
        written = collection.derived(owner_tags_by_image)
        first: dict[tuple[int, bytes], int] = {}
        for row in np.flatnonzero((collection.voices >= 0) & (np.diff(written.indptr) > 0)):
            tags = np.sort(written.indices[written.indptr[row] : written.indptr[row + 1]])
            numbers[row] = first.setdefault((int(collection.voices[row]), tags.tobytes()), int(row))
    return numbers


def items(collection: Collection) -> Ints:
    """(n,): the first row of each image's group, or its own row if it has none."""
    rows = np.arange(len(collection.vectors))
    if collection.groups is None:
        return rows
    _, first, group = np.unique(collection.groups, return_index=True, return_inverse=True)
    return np.where(np.asarray(collection.groups) < 0, rows, first[group])


def fold_groups(collection: Collection) -> Ints:
    """(n,): a number below n that is equal for images which must be held out together.

    These are the photos of one item, copies, and an owner's batch. A model that was trained on one of them would
    recognise the others, and their scores would not really be held out.
    """
    images = len(collection.vectors)
    links = np.tile(np.arange(images), 2), np.concatenate([collection.derived(batches), items(collection)])
    graph = sparse.coo_array((np.ones(2 * images, dtype=bool), links), shape=(images, images))
    groups: Ints = connected_components(graph, directed=False)[1]
    return groups
