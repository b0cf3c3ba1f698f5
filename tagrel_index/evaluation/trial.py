"""What an evaluation is given, and how its images are kept out of the models that it trains."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from tagrel_index.arrays import Floats, Ints, Mask
from tagrel_index.evidence.collection import Collection
from tagrel_index.learning.recipe import Recipe
from tagrel_index.scoring.grid import Grid
from tagrel_index.scoring.model import TagProfile
from tagrel_index.scoring.scorer import Scores
from tagrel_index.scoring.windows import Windows, of_rows

FOLDS = 3

Value = TypeVar("Value", bound=np.generic)

Progress = Callable[[str, int, int], None]
"""Called with what is being done, the steps finished, and the steps in all."""


@dataclass
class Split:
    """A collection to train on, from which some of the trial's images are left out.

    `tested` gives their places in the trial, and `vectors` and `windows` what the features say of them.
    """

    training: Collection
    tested: Ints
    vectors: Floats
    windows: Windows | None = None


@dataclass(eq=False, kw_only=True)
class Trial:
    """The ground truth of m images for some concepts, and what the live models make of those images."""

    concepts: list[str]
    """Each is one of `collection.tags`."""
    truth: Ints
    """(m, concepts): 1 true, 0 false, -1 unknown."""
    scores: Scores
    """(m, concepts) each. Where an image is an example of the tag, they should be cross-fitted."""
    profiles: list[TagProfile]
    collection: Collection
    """It holds the m images too."""
    rows: Ints
    """(m,): where they are in it."""
    recipe: Recipe
    judged_overlap: int = 0
    """How many pairs of the truth the live models were given as judgments."""
    selection: dict[str, Any] = field(default_factory=dict)
    """The keyword arguments of `annotation.selection.select` that the live annotations use."""
    notes: list[str] = field(default_factory=list)
    """What else the reader should know, such as the parts of the truth that matched nothing."""
    wholes: Ints | None = None
    """(m,), never falling. The pages or scenes of one file share a number and a truth, and are measured as one."""

    @cached_property
    def places(self) -> Ints:
        """(m,): each image's place among the wholes."""
        return np.arange(len(self.rows)) if self.wholes is None else np.unique(self.wholes, return_inverse=True)[1]

    def pooled(self, values: NDArray[Value]) -> NDArray[Value]:
        """From (m, concepts) to (wholes, concepts)."""
        return best_of_parts(values, self.places)

    @cached_property
    def pooled_truth(self) -> Ints:
        return self.pooled(self.truth)

    @cached_property
    def columns(self) -> list[int]:
        """The concepts' columns in the collection."""
        numbers = {tag: number for number, tag in enumerate(self.collection.tags)}
        return [numbers[concept] for concept in self.concepts]

    @cached_property
    def tagged(self) -> Mask:
        """(m, concepts): whether the image's owner gave it the tag."""
        if "owner" not in self.collection.evidence:
            return np.zeros(self.truth.shape, dtype=bool)
        return np.asarray(self.collection.evidence["owner"][:, self.columns].tocsr()[self.rows].toarray() != 0)

    @cached_property
    def splits(self) -> list[Split]:
        """One split that leaves out all m images, if enough is left to train on. Otherwise three, of a third each."""
        collection = self.collection
        described = collection.tag_counts > 0
        spare = described[self.rows].sum() <= described.sum() / FOLDS and len(self.rows) <= len(described) / 2
        folds = 1 if spare else FOLDS
        shuffled = np.random.default_rng(self.recipe.seed).permutation(len(self.pooled_truth))
        parts = [np.flatnonzero(np.isin(self.places, some)) for some in np.array_split(shuffled, folds)]
        return [
            Split(
                _without(collection, self.rows[part]),
                part,
                collection.vectors[self.rows[part]],
                of_rows(collection.windows, self.rows[part]),
            )
            for part in parts
            if 0 < len(part) < len(collection.vectors)
        ]


def best_of_parts(values: NDArray[Value], places: Ints) -> NDArray[Value]:
    """For each run of rows that have the same place, the highest value in each column."""
    return np.maximum.reduceat(values, np.flatnonzero(np.diff(places, prepend=-1)))


def _without(collection: Collection, rows: Ints) -> Collection:
    kept = np.setdiff1d(np.arange(len(collection.vectors)), rows)
    neighbours = collection.neighbours
    if neighbours is not None:
        renumbered = np.full(len(collection.vectors) + 1, -1, dtype=np.int32)  # the extra entry keeps padding at -1
        renumbered[kept] = np.arange(len(kept))
        neighbours = renumbered[neighbours[kept]]
        neighbours = np.take_along_axis(neighbours, np.argsort(neighbours < 0, axis=1, kind="stable"), axis=1)
    return replace(
        collection,
        vectors=collection.vectors[kept],
        evidence={source: matrix[kept] for source, matrix in collection.evidence.items()},
        judgments=None if collection.judgments is None else collection.judgments[kept],
        owners=None if collection.owners is None else collection.owners[kept],
        sampled=None if collection.sampled is None else collection.sampled[kept],
        groups=None if collection.groups is None else np.asarray(collection.groups)[kept],
        neighbours=neighbours,
        windows=of_rows(collection.windows, kept),
        boxes={
            tag: {int(np.searchsorted(kept, row)): box for row, box in drawn.items() if row not in rows}
            for tag, drawn in collection.boxes.items()
        },
        grid=collection.grid or Grid.fit(collection.vectors, collection.histograms),
    )
