"""The arrays that a training sees, and what is worked out from them once for all tags."""

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from functools import cached_property
from typing import Any, TypeVar, cast

import numpy as np
from scipy import sparse

from tagrel_index.arrays import Floats, Ints, Mask
from tagrel_index.errors import InputError
from tagrel_index.evidence.fields import find_fields
from tagrel_index.evidence.tagging import Tagging
from tagrel_index.evidence.wordnet import WordNet
from tagrel_index.scoring.families import Families, Fields, Parents
from tagrel_index.scoring.grid import Grid
from tagrel_index.scoring.windows import Windows

MAX_SAMPLE = 20_000
"""A training looks at no more images than this, besides the tag's own examples."""

Derived = TypeVar("Derived")


@dataclass
class Names:
    """Text vectors (tags, d) such that `collection.vectors @ row` is the model's cosine. A zero row means no name."""

    vectors: Floats
    logit_scale: float
    logit_bias: float
    scenes: Floats | None = None
    """(tags, d), from `scene_vectors`. A zero row leaves the tag with its bare name."""
    boundary: float = -7.0
    """The logit at which a bare name is as likely true as not, from the feature set. The default suits SigLIP."""
    window_axes: Floats | None = None
    """(d, bits), from a feature set with windows. A text vector times these gives weights on a window's signs."""


@dataclass(frozen=True)
class Terms:
    """Which tags are terms of a thesaurus."""

    columns: Sequence[int]
    unused: int = 0
    """How many of its narrowest terms nobody has given to an image, including those that have no column."""


@dataclass(eq=False)
class Collection:
    """Images as rows and tags as columns. Treat it as read-only: `dataclasses.replace` makes a changed copy."""

    vectors: Floats
    """(n, d)."""
    tags: list[str]
    """Normalised names, rare and unusable ones included."""
    evidence: dict[str, Any] = field(default_factory=dict)
    """Sparse (n, tags) by source: "owner" (position from 1), "click" (total clicks), "search" (search relevance),
    "caption" (1 where the image's own text mentions the tag)."""
    judgments: Any | None = None
    """Sparse (n, tags) of +1 and -1."""
    owners: Ints | None = None
    """(n,); -1 is unknown."""
    sampled: Mask | None = None
    """(n,): the rows that are a uniform sample of a larger collection. None means all."""
    neighbours: Ints | None = None
    """(n, k): the nearest sampled rows, nearest first, without the image itself, padded with -1."""
    histograms: bool = False
    names: Names | None = None
    grid: Grid | None = None
    """Needed for the intersection kernel."""
    wordnet: WordNet | None = None
    _: KW_ONLY
    fields: Fields | None = None
    """Each field's name and columns. None stands for those that `find_fields` sees in the owner tags."""
    parents: Parents | None = None
    """A tag's column, and the columns of the tags that it implies."""
    groups: Ints | None = None
    """(n,): a number that photos of one item, and copies, share; -1 is an image on its own."""
    tagging: Tagging | None = None
    """An earlier result of `estimate_tagging`, which saves working it out again."""
    windows: Windows | None = None
    """(n,), from a feature set that has them."""
    boxes: Mapping[int, Mapping[int, Sequence[float]]] = field(default_factory=dict)
    """By a tag's column and then by row, the box that a person drew: (xmin, ymin, xmax, ymax) in fractions."""
    terms: Terms | None = None
    _derived: dict[object, object] = field(default_factory=dict, init=False, repr=False)

    def __post_init__(self) -> None:
        self.vectors = np.ascontiguousarray(self.vectors, dtype=np.float32)
        self.evidence = {source: self._checked(source, matrix) for source, matrix in self.evidence.items()}
        if self.judgments is not None:
            self.judgments = self._checked("judgments", self.judgments)
        if self.groups is not None and np.shape(self.groups) != (len(self.vectors),):
            raise InputError(f"groups: expected a number for each of {len(self.vectors)} images")
        if self.windows is not None and np.shape(self.windows) != (len(self.vectors),):
            raise InputError(f"windows: expected those of each of {len(self.vectors)} images")

    def _checked(self, name: str, matrix: Any) -> Any:
        shape = len(self.vectors), len(self.tags)
        if matrix.shape != shape:
            raise InputError(f"{name}: expected a matrix of {shape[0]} images by {shape[1]} tags, not {matrix.shape}")
        matrix = sparse.csc_array(matrix, copy=True)
        matrix.sum_duplicates()
        matrix.eliminate_zeros()
        return matrix

    def derived(self, make: Callable[..., Derived], *arguments: Hashable) -> Derived:
        """`make(self, *arguments)`, computed on first use and kept for every later tag."""
        key = make, *arguments
        if key not in self._derived:
            self._derived[key] = make(self, *arguments)
        return cast(Derived, self._derived[key])

    @cached_property
    def families(self) -> Families:
        """The fields, given or recognised, and the hierarchy."""
        fields = self.fields
        if fields is None and "owner" in self.evidence:
            fields = find_fields(
                self.evidence["owner"][self.sample], self.tags, pictures=lambda rows: self.vectors[self.sample[rows]]
            )
        return Families(len(self.tags), fields, self.parents)

    @cached_property
    def sample(self) -> Ints:
        """The rows that shares, negatives and standardisation come from."""
        rows = np.arange(len(self.vectors)) if self.sampled is None else np.flatnonzero(self.sampled)
        return rows if len(rows) <= MAX_SAMPLE else np.sort(np.random.default_rng(0).choice(rows, MAX_SAMPLE, False))

    @cached_property
    def presence(self) -> Any:
        """Sparse (n, tags): 1 where any source has evidence."""
        total = sparse.csc_array((len(self.vectors), len(self.tags)), dtype=bool)
        for matrix in self.evidence.values():
            total = total + (matrix != 0)
        return total.astype(np.float32)

    @cached_property
    def tag_counts(self) -> Ints:
        """(n,): how many tags the image has evidence for."""
        return np.bincount(self.presence.indices, minlength=len(self.vectors))

    @cached_property
    def voices(self) -> Ints:
        """(n,): a number that the images of one owner share.

        The images of one owner count as one voice, because they tend to be tagged alike. An image whose owner is
        unknown gets a negative number of its own. So do the images of an owner who has more than a third of the
        collection, who would otherwise be left with almost no say.
        """
        alone = -1 - np.arange(len(self.vectors))
        if self.owners is None:
            return alone
        _, owner, counts = np.unique(self.owners, return_inverse=True, return_counts=True)
        return np.where((self.owners < 0) | (counts[owner] > len(alone) / 3), alone, owner)

    def judged(self, tag: int) -> tuple[Ints, Mask]:
        """The rows judged for the tag, and whether each was found relevant.

        A yes counts for the tag's ancestors, and a no for its descendants. A yes on one value of a field is a no on the
        others. Where these disagree, a verdict on the tag itself comes first, and then a yes.
        """
        if self.judgments is None:
            return np.empty(0, dtype=int), np.empty(0, dtype=bool)
        families = self.families
        rivals = [rival for implied in families.above(tag) for rival in families.rivals(implied)]
        verdicts = np.zeros(len(self.vectors))
        verdicts[self._rows_judged(families.above(tag), -1)] = -1
        verdicts[self._rows_judged(families.below(*rivals), 1)] = -1
        verdicts[self._rows_judged(families.below(tag), 1)] = 1
        own, given = column(self.judgments, tag)
        verdicts[own] = given
        rows = np.flatnonzero(verdicts)
        return rows, verdicts[rows] > 0

    def _rows_judged(self, tags: list[int], sign: int) -> Ints:
        judgments: Any = self.judgments
        chosen = judgments[:, tags]
        rows: Ints = chosen.indices[chosen.data * sign > 0]
        return rows


def column(matrix: Any, index: int) -> tuple[Ints, Floats]:
    """The rows and values in one column of a CSC matrix, without the cost of scipy's indexing."""
    span = slice(matrix.indptr[index], matrix.indptr[index + 1])
    return matrix.indices[span].astype(np.int64), matrix.data[span]


def owner_evidence(tag_lists: Iterable[Sequence[str]], tags: Sequence[str]) -> Any:
    """The "owner" matrix, from each image's tags in the order written. Words that are not in `tags` are ignored."""
    columns = {tag: number for number, tag in enumerate(tags)}
    lists = list(tag_lists)
    entries = [
        (position, row, columns[tag])
        for row, written in enumerate(lists)
        for position, tag in enumerate(dict.fromkeys(written), 1)
        if tag in columns
    ]
    positions, rows, numbers = np.array(entries, dtype=np.int32).reshape(-1, 3).T
    return sparse.csc_array((positions.astype(np.float32), (rows, numbers)), shape=(len(lists), len(tags)))
