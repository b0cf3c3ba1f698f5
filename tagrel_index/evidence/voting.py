"""Neighbour voting: how many of an image's visual neighbours carry a tag, beyond chance."""

import numpy as np
from scipy import sparse

from tagrel_index.arrays import Floats, Ints
from tagrel_index.evidence.collection import Collection
from tagrel_index.evidence.neighbours import find_neighbours


class Ballot:
    """Who may vote on each image: its neighbours, one for each owner, and never the image's own owner."""

    def __init__(self, collection: Collection) -> None:
        images = len(collection.vectors)
        voters = find_neighbours(collection.vectors) if collection.neighbours is None else collection.neighbours
        allowed = voters >= 0
        for start in range(0, images if collection.owners is not None else 0, 2000):
            block = slice(start, start + 2000)
            voices = np.column_stack([collection.voices[block], collection.voices[voters[block]]])
            order = np.argsort(voices, axis=1, kind="stable")
            first = np.ones(voices.shape, dtype=bool)
            np.put_along_axis(first, order[:, 1:], np.diff(np.take_along_axis(voices, order, axis=1)) != 0, axis=1)
            allowed[block] &= first[:, 1:]
        self.sizes: Ints = allowed.sum(axis=1)
        """(n,): how many vote on each image."""
        starts = np.concatenate([[0], self.sizes.cumsum()]).astype(np.int32 if allowed.size < 2**31 else np.int64)
        ones = np.ones(starts[-1], dtype=bool)
        # The matrix is stored by voter. So the cost of a count depends on how many images carry the tag, and not on the
        # size of the collection.
        self._votes_on = sparse.csr_array((ones, voters[allowed], starts), shape=(images, images)).tocsc()

    def count(self, carriers: Ints) -> Ints:
        """(n,): how many of each image's voters are among the carriers."""
        return np.bincount(self._votes_on[:, carriers].indices, minlength=len(self.sizes))


def expected_votes(collection: Collection, carriers: Ints) -> Floats:
    """(n,): k n_w / N, the votes that each image would get by chance."""
    share = np.isin(collection.sample, carriers, kind="table").mean()
    return collection.derived(Ballot).sizes * float(share)


def neighbour_votes(collection: Collection, carriers: Ints) -> Floats:
    """(n,): each image's votes for the tag that the rows `carriers` have, minus those expected by chance."""
    return collection.derived(Ballot).count(carriers) - expected_votes(collection, carriers)
