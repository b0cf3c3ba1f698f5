"""One tag's examples: who gives it to which images, where negatives may come from, and the folds."""

import hashlib
from functools import cached_property

import numpy as np

from tagrel_index.arrays import Floats, Ints, Mask
from tagrel_index.evidence.collection import Collection
from tagrel_index.evidence.semantic import Context, Lexicon
from tagrel_index.evidence.sources import batches, carriers
from tagrel_index.evidence.voting import Ballot, expected_votes
from tagrel_index.learning.bootstrap import Examples
from tagrel_index.learning.kinship import kinship
from tagrel_index.learning.positives import relevant_positives
from tagrel_index.learning.recipe import Recipe


class Study:
    """Everything that a tag's sources share. Masks and `folds` span the collection; scores span `rows`."""

    def __init__(self, collection: Collection, tag: int, recipe: Recipe) -> None:
        self.collection, self.tag, self.recipe = collection, tag, recipe
        name = collection.tags[tag].encode(errors="surrogatepass")
        self.rng = np.random.default_rng([recipe.seed % 2**64, *hashlib.sha256(name).digest()[:8]])
        self.judged, self.verdicts = collection.judged(tag)
        self.is_judged = self.mask(self.judged)
        self.accepted = self.mask(self.judged[self.verdicts])

        self.given = {source: carriers(collection, source, [tag]) for source in sorted(collection.evidence)}
        """The rows to which each source gives the tag itself."""
        self.carrying = self.mask(*self.given.values())
        self.labelled = self.with_judgments(self.carrying)
        self.count = int(self.labelled.sum())
        self.scarce = self.count < max(recipe.min_examples, 1)
        self.positives: dict[str, Ints] = {}
        """Each source's relevant positives, with the accepted images and without the rejected."""
        accepted = self.rng.permutation(self.judged[self.verdicts])[: recipe.max_positives]
        for source, rows in self.given.items():
            if len(rows):
                chosen = relevant_positives(collection, source, tag, recipe, self.rng)
                if self.with_judgments(self.mask(chosen))[chosen].any():
                    self.positives[source] = np.concatenate([chosen[~self.is_judged[chosen]], accepted])
        if self.count and not self.positives:
            self.positives["judgment"] = accepted

        in_sample = self.mask(collection.sample)
        self.rows = np.flatnonzero(in_sample | self.carrying | self.is_judged)
        self.sampled = in_sample[self.rows]

    def mask(self, *row_sets: Ints) -> Mask:
        mask = np.zeros(len(self.collection.vectors), dtype=bool)
        for rows in row_sets:
            mask[rows] = True
        return mask

    def places(self, rows: Ints) -> Ints:
        """Where these rows of the collection lie in `self.rows`."""
        return np.searchsorted(self.rows, rows)

    def with_judgments(self, mask: Mask) -> Mask:
        return np.where(self.is_judged, self.accepted, mask)

    def weights(self, positive: Mask) -> Floats:
        """Weights over `rows` that undo the excess of examples beyond the uniform sample."""
        in_sample = max((positive & self.sampled).sum(), 0.5)
        return np.where(positive, in_sample / max(positive.sum(), 1), self.sampled)

    @cached_property
    def folds(self) -> Ints:
        """Examples are dealt evenly. An owner's batch stays together, or its images would vouch for each other."""
        groups = self.collection.derived(batches)
        if len(np.unique(groups[self.labelled])) < self.recipe.folds:
            groups = np.arange(len(groups))
        folds = self.rng.integers(self.recipe.folds, size=len(groups))
        for dealt in (self.is_judged & ~self.accepted, self.labelled):
            members = self.rng.permutation(np.unique(groups[dealt]))
            folds[members] = np.arange(len(members)) % self.recipe.folds
        return folds[groups]

    @cached_property
    def pool(self) -> Ints:
        """Where negatives come from: the sample and the rejected images, less the images that have the tag."""
        return self.rows[(self.sampled | self.is_judged[self.rows]) & ~self.labelled[self.rows]]

    def _narrow(self, pool: Ints, wanted: Mask) -> Ints:
        """The wanted part of the pool, unless that leaves too little."""
        return pool[wanted[pool]] if wanted[pool].sum() >= min(len(pool) / 2, 200) else pool

    def examples(self, source: str) -> Examples:
        """What the source's ensemble trains on."""
        collection, recipe, pool = self.collection, self.recipe, self.pool
        positives = self.positives[source]
        borrowed = pool[:0]
        chances: Floats = np.empty(0)
        if recipe.borrow and source in collection.evidence:
            strength = kinship(collection, source, self.tag, positives, recipe.use_names)
            pool = self._narrow(pool, strength < 0.1)
            borrowed = np.flatnonzero((strength >= 0.1) & ~self.carrying & ~self.is_judged & ~self.mask(pool))
            chances = strength[borrowed] ** 1.5
            chances *= min(1, (recipe.max_positives - len(positives)) / max(chances.sum(), 1))
        if recipe.guard:
            # The more tags an image has, the more it says that this one is not among them.
            pool = self._narrow(pool, collection.tag_counts > 0)
            pool = np.repeat(pool, collection.tag_counts[pool].clip(1, 10))
            voters = np.flatnonzero(self.labelled)
            votes = collection.derived(Ballot).count(voters)
            hard_pool = pool[(votes <= 2 * expected_votes(collection, voters))[pool]]
        else:
            related = collection.derived(Lexicon).relatives(self.tag)
            related += collection.derived(Context).nearest(self.tag, min(len(collection.tags) // 200, 10))
            unrelated = ~self.mask(*(carriers(collection, other, related) for other in collection.evidence))
            pool = hard_pool = self._narrow(pool, unrelated)
        return Examples(positives, pool, hard_pool, borrowed, chances)
