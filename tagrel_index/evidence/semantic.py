"""How tags relate to each other, and the semantic field of an image's tags."""

from collections import defaultdict
from typing import Any

import numpy as np

from tagrel_index.arrays import Floats, Ints
from tagrel_index.evidence.collection import Collection, column
from tagrel_index.evidence.words import terms


def google_distance(first: Floats, second: Floats, both: Floats, images: int) -> Floats:
    """The normalised Google distance of two tags, from the counts of images with each and with both (at least 1)."""
    rarer, commoner = np.log(np.minimum(first, second)), np.log(np.maximum(first, second))
    distance: Floats = (commoner - np.log(both)) / np.maximum(np.log(images) - rarer, 1e-9)
    return distance


class Context:
    """Flickr context similarity, exp(-NGD / rho), from the collection's own co-occurrences.

    The papers leave rho open. Here it is the mean distance of the pairs that occur together.
    """

    def __init__(self, collection: Collection) -> None:
        self._by_image = collection.presence.tocsr()[collection.sample]
        self._by_tag = self._by_image.tocsc()
        self._counts = np.diff(self._by_tag.indptr).astype(float)
        used = np.flatnonzero(self._counts)
        distances = [self._distances(tag)[1] for tag in np.random.default_rng(0).permutation(used)[:200]]
        pairs = np.concatenate([np.empty(0), *distances])
        self.rho = float(pairs.mean()) if pairs.sum() > 1e-6 else 1.0

    def _distances(self, tag: int) -> tuple[Ints, Floats]:
        others, both = np.unique(self._by_image[column(self._by_tag, tag)[0]].indices, return_counts=True)
        others, both = others[others != tag], both[others != tag]
        own = np.full(len(others), self._counts[tag])
        return others, google_distance(own, self._counts[others], both.astype(float), self._by_image.shape[0])

    def similarity(self, tag: int) -> Floats:
        """(tags,): 1 for the tag itself, 0 for a tag that never appears beside it."""
        others, distances = self._distances(tag)
        similarity = np.zeros(len(self._counts))
        similarity[others] = np.exp(-distances / self.rho)
        similarity[tag] = 1
        return similarity

    def nearest(self, tag: int, count: int) -> dict[int, float]:
        """The most similar other tags, best first. A tag seen once says nothing about context, and is left out."""
        similarity = self.similarity(tag) * (self._counts > 1)
        similarity[tag] = 0
        others = np.flatnonzero(similarity)
        best = others[np.argsort(-similarity[others], kind="stable")[:count]]
        return dict(zip(best.tolist(), similarity[best].tolist(), strict=True))


class Lexicon:
    """Which of the collection's tags mean the same as a tag, or a kind of it."""

    _MAX_LOOKED_UP = 20_000

    def __init__(self, collection: Collection) -> None:
        self._tags, self._wordnet = collection.tags, collection.wordnet
        self._same, self._kinds = (defaultdict[str, list[int]](list) for _ in range(2))
        for tag in np.argsort(-np.diff(collection.presence.indptr), kind="stable")[: self._MAX_LOOKED_UP].tolist():
            for meaning in self._meanings(tag):
                self._same[meaning].append(tag)
            for ancestor in self._wordnet.ancestors(self._tags[tag]) if self._wordnet else []:
                self._kinds[ancestor].append(tag)

    def _meanings(self, tag: int) -> list[str]:
        """The spelling with plurals folded, then the commonest sense if WordNet knows one."""
        name = self._tags[tag]
        spelling = "".join(terms(name)) if name.replace(" ", "").isalnum() else name  # c++ is not c
        return [spelling, *(sense.name() for sense in (self._wordnet.senses(name)[:1] if self._wordnet else []))]

    def relatives(self, tag: int) -> list[int]:
        """Other spellings, plurals, and the synonyms and hyponyms of its first sense."""
        meanings = self._meanings(tag)
        same = {other for meaning in meanings for other in self._same.get(meaning, [])}
        return sorted(same.union(*(self._kinds.get(sense, []) for sense in meanings[1:])) - {tag})


def owner_tags_by_image(collection: Collection) -> Any:
    return collection.evidence["owner"].tocsr()


def semantic_field(collection: Collection, tag: int, rows: Ints) -> Floats:
    """For each row, the mean over its owner tags t of (FCS(tag, t) + WUP(tag, t)) / 2; FCS alone without WordNet."""
    written = collection.derived(owner_tags_by_image)[rows] != 0
    similarity = collection.derived(Context).similarity(tag)
    if collection.wordnet:
        for other in np.unique(written.indices):
            similarity[other] += collection.wordnet.similarity(collection.tags[tag], collection.tags[other])
        similarity /= 2
    field: Floats = written @ similarity / np.maximum(np.diff(written.indptr), 1)
    return field
