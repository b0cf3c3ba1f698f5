"""Borrowing examples from related tags: `animals` from `dog`, `sky` from `cielo`.

Another tag is kin when two things hold. Its word is related, by WordNet or by the similarity of the names, and its
images resemble this tag's examples. Words alone mislead: in WordNet a `vintage` is a food and a `mobile` is a river.
"""

from typing import Any

import numpy as np

from tagrel_index.arrays import Floats, Ints
from tagrel_index.evidence.collection import Collection
from tagrel_index.evidence.semantic import Lexicon
from tagrel_index.learning.bootstrap.kernels import LinearKernel

# A tag's mean resemblance is taken as if this many average images were among its own, so a rare tag counts for less.
_DOUBT = 3
_FEWEST_NAMES = 30  # fewer names do not show what all names have in common
_LEAST_CLOSENESS = 0.1


def principal_kernel(collection: Collection) -> LinearKernel:
    return LinearKernel.on_principal_axes(collection.vectors)


def _distinctive_names(collection: Collection) -> tuple[Ints, Floats]:
    """The tags that have images and a name, and unit vectors of what sets each name apart from the others."""
    names = np.empty((0, 1)) if collection.names is None else collection.names.vectors
    tags = np.flatnonzero(names.any(axis=1))
    tags = tags[np.diff(collection.presence.indptr)[tags] > 0]
    if len(tags) < _FEWEST_NAMES:
        return tags[:0], names[:0]
    centred = names[tags] - names[tags].mean(axis=0)
    return tags, centred / np.maximum(np.linalg.norm(centred, axis=1, keepdims=True), 1e-9)


def relatedness(collection: Collection, source: str, tag: int, examples: Ints, use_names: bool) -> Floats:
    """(n,): from 0 to 1, how strongly each image's other tags from this source suggest the tag."""
    closeness = np.zeros(len(collection.tags))
    if use_names:
        named, directions = collection.derived(_distinctive_names)
        if tag in named:
            closeness[named] = np.maximum(directions @ directions[np.searchsorted(named, tag)], 0) ** 2
    closeness[collection.derived(Lexicon).relatives(tag)] = 1
    closeness[tag] = 0
    kin = np.flatnonzero(closeness > _LEAST_CLOSENESS)
    strength = np.zeros(len(collection.vectors))
    if len(kin) and len(examples):
        given: Any = collection.evidence[source][:, kin]
        sizes = np.diff(given.indptr)
        kernel = collection.derived(principal_kernel).whitened()
        direction = kernel.discriminant(examples, np.ones(len(examples)))
        looks = kernel.score([direction], given.indices.astype(np.int64))[0]
        means = np.bincount(np.repeat(np.arange(len(kin)), sizes), looks, len(kin)) / (sizes + _DOUBT)
        own = float(direction @ direction) * len(examples) / (len(examples) + _DOUBT)
        np.maximum.at(strength, given.indices, np.repeat(closeness[kin] * np.clip(means / (own or 1), 0, 1), sizes))
    return strength
