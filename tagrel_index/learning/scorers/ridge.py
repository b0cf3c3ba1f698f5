"""Ridge regression of a tag on all the images at once.

A fit takes only two passes over the vectors, and leaving an image out has a closed form. That makes it cheap enough to
run on many tags when estimating how a collection was tagged. Where tags are nearly complete, it also serves as one of a
tag's scorers, because unlike an ensemble it learns from every negative.
"""

import numpy as np
from scipy import sparse

from tagrel_index.arrays import Floats, Ints, Mask
from tagrel_index.evidence.collection import Collection
from tagrel_index.evidence.sources import fold_groups
from tagrel_index.learning.bootstrap.related_tags import principal_kernel
from tagrel_index.scoring.model import Part

PENALTY = 4.0
"""The ridge penalty, for vectors that are scaled to a total variance of 1."""


class Ridge:
    """The work that all tags share."""

    def __init__(self, collection: Collection) -> None:
        self._images = len(collection.vectors)
        self._kernel = collection.derived(principal_kernel).ridged(PENALTY / self._images)
        self._groups = collection.derived(fold_groups)
        self.leverage = self._from_own_group(np.ones(self._images, dtype=bool)).clip(max=0.9)

    def _from_own_group(self, labels: Mask) -> Floats:
        """(n,): the part of each image's fitted value that it owes to the labels of its own group."""
        rows = np.flatnonzero(np.isin(self._groups, self._groups[labels]))
        groups = np.unique(self._groups[rows], return_inverse=True)[1]
        points = self._kernel.embed(rows)
        members = sparse.csr_array((labels[rows].astype(np.float32), (groups, np.arange(len(rows)))))
        owed = np.zeros(self._images)
        owed[rows] = np.einsum("ij,ij->i", points, (members @ points)[groups]) + members.sum(axis=1)[groups]
        return owed / self._images

    def fit(self, labels: Mask, rows: Ints) -> tuple[Part, Floats]:
        """The regression on labels (n,), and its values on `rows` when each one's group is left out."""
        function = self._kernel.embed(np.flatnonzero(labels)).sum(axis=0) / self._images
        fitted = self._kernel.score([function], rows)[0] + labels.mean()
        held_out = (fitted - self._from_own_group(labels)[rows]) / (1 - self.leverage[rows])
        return self._kernel.export(function, float(labels.mean())), held_out
