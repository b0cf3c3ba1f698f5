"""One tag's examples: who gives it to which images, where negatives may come from, and the folds."""

import hashlib
from dataclasses import replace
from functools import cached_property

import numpy as np
from scipy.special import logit

from tagrel_index.arrays import Floats, Ints, Mask
from tagrel_index.evidence.collection import Collection
from tagrel_index.evidence.hierarchy import with_implied
from tagrel_index.evidence.semantic import Context, Lexicon
from tagrel_index.evidence.sources import carriers, fold_groups, items
from tagrel_index.evidence.tagging import Tagging
from tagrel_index.evidence.voting import Ballot, expected_votes
from tagrel_index.learning.bootstrap.ensemble import Examples
from tagrel_index.learning.bootstrap.positives import relevant_positives
from tagrel_index.learning.bootstrap.related_tags import relatedness
from tagrel_index.learning.fields.softmax import FieldModel, field_model_of
from tagrel_index.learning.noise.tagging_estimate import estimate_tagging
from tagrel_index.learning.recipe import Recipe
from tagrel_index.learning.reports import support, verdict_support

MIN_JUDGED = 5
"""A tag needs this many yeses and this many noes before judgments set its fusion weights and its threshold."""

_RELATED_FROM = 0.1  # an image whose other tags suggest the tag this strongly is no negative, and may be borrowed
_AMPLE_POOL = 200  # negatives
_MOST_REPEATS = 10  # of one image in the pool


class TrainingSet:
    """Everything that a tag's sources share. Masks and `folds` span the collection; scores span `rows`."""

    def __init__(self, collection: Collection, tag: int, recipe: Recipe) -> None:
        self.collection = collection = with_implied(collection)
        self.tag, self.recipe = tag, recipe
        self.field = collection.families.field_of.get(tag)
        name = collection.tags[tag].encode(errors="surrogatepass")
        self.rng = np.random.default_rng([recipe.seed % 2**64, *hashlib.sha256(name).digest()[:8]])

        self.judged, self.verdicts = collection.judged(tag)
        self.well_judged = bool(min(self.verdicts.sum(), (~self.verdicts).sum()) >= MIN_JUDGED)
        self.accepted, self.rejected = self.mask(self.judged[self.verdicts]), self.mask(self.judged[~self.verdicts])
        self.is_judged = self.accepted | self.rejected

        self.given = {source: carriers(collection, source, [tag]) for source in sorted(collection.evidence)}
        """The rows to which each source gives the tag itself."""
        self.carrying = self.mask(*self.given.values())
        self.written = self.carrying & ~self.rejected
        self.labelled = self.written | self.accepted
        self.count = int(self.labelled.sum())
        self.needed = max(recipe.min_examples, 1)
        self.scarce = bool(self.written.sum() < self.needed)
        """Whether the evidence, without the judgments, is too little to learn from."""

        # Accepted images already teach through the correction, so as positives they would count twice. They become
        # positives only if there is no correction, or if they outnumber the images that carry the tag.
        few = recipe.correct and self.accepted.sum() <= self.written.sum()
        self._drawn_for = self.written if few else self.labelled
        self.positives = self._positives()
        """Each source's relevant positives, without the rejected images."""

        in_sample = self.mask(collection.sample)
        self.rows = np.flatnonzero(in_sample | self.carrying | self.is_judged)
        self.sampled = in_sample[self.rows]

    def _positives(self) -> dict[str, Ints]:
        accepted = np.flatnonzero(self._drawn_for & ~self.written)
        accepted = self.rng.permutation(accepted)[: self.recipe.max_positives]
        positives = {}
        for source in (source for source, rows in self.given.items() if len(rows)):
            chosen = relevant_positives(self.collection, source, self.tag, self.recipe, self.rng)
            if self.written[chosen].any():
                positives[source] = np.concatenate([chosen[self.written[chosen]], accepted])
        if self.count and not positives:
            positives["judgment"] = self.rng.permutation(np.flatnonzero(self.labelled))[: self.recipe.max_positives]
        return positives

    def mask(self, *row_sets: Ints) -> Mask:
        mask = np.zeros(len(self.collection.vectors), dtype=bool)
        for rows in row_sets:
            mask[rows] = True
        return mask

    def places(self, rows: Ints) -> Ints:
        """Where these rows of the collection lie in `self.rows`."""
        return np.searchsorted(self.rows, rows)

    def weights(self, positive: Mask) -> Floats:
        """Weights over `rows` that undo the excess of examples beyond the uniform sample."""
        in_sample = max((positive & self.sampled).sum(), 0.5)
        return np.where(positive, in_sample / max(positive.sum(), 1), self.sampled)

    def prior_odds(self, examples: Mask) -> float:
        """The log-odds that any image shows the tag, going by how many are examples. `examples` span the rows."""
        return float(logit(self._share(examples) / self._rate(examples)))

    def support(self, examples: Mask) -> Floats:
        """For each of `rows`, the log of how much likelier its label is if the image shows the tag than if it does not.

        The label is whether the image is one of `examples`. The ratios assume thorough owners. For a judged image, the
        ratio is that of its verdict.
        """
        rate, slips = self._rate(examples), self._share(examples) * max(self.tagging.wrong, 1e-3)
        supports = support(examples, rate, slips)
        supports[self.places(self.judged)] = verdict_support(self.verdicts)
        return supports

    def _share(self, examples: Mask) -> float:
        return float(np.clip(np.average(examples, weights=self.weights(examples)), 1e-6, 1 - 2e-3))

    def _rate(self, examples: Mask) -> float:
        """The chance that the tag is written where it is true, which cannot be less than its share of the images."""
        return float(np.clip(self.tagging.written, self._share(examples) + 1e-3, 1 - 1e-3))

    @cached_property
    def field_model(self) -> FieldModel | None:
        """The field model of the tag's field, if the tag takes part in one."""
        if self.field is None or not self.recipe.adapt:
            return None
        field_model = field_model_of(self.collection, self.field, self.recipe)
        return field_model if field_model and self.tag in field_model.values else None

    @cached_property
    def tagging(self) -> Tagging:
        return self.field_model.tagging if self.field_model else estimate_tagging(self.collection)

    @cached_property
    def thorough(self) -> bool:
        """Whether an image without the tag can be trusted not to show it.

        If so, a look-alike is the most useful negative. If not, it is probably a positive that nobody tagged.
        """
        return self.recipe.adapt and (self.field_model is not None or self.tagging.thorough)

    @cached_property
    def bootstrap(self) -> Recipe:
        """The recipe for Negative Bootstrap, adapted to how far the negatives can be trusted.

        With trusted negatives, most of each round's are hard ones, and none is skipped as too hard. A third of the
        rounds is then enough, because the ensemble is fused with scorers that learn from every negative.
        """
        recipe = self.recipe
        if not (self.thorough and recipe.hard_share):
            return recipe
        hard_share = max(recipe.hard_share, 1 - recipe.hard_share)
        return replace(
            recipe, hard_share=hard_share, skip_share=0, rounds=min(max(recipe.rounds // 3, 2), recipe.rounds)
        )

    @cached_property
    def folds(self) -> Ints:
        """(n,): each image's fold. The examples are spread evenly over the folds, and a group stays together.

        If the examples form too few groups, only the photos of one item and copies stay together. If all the examples
        are one such group, each image is placed on its own.
        """
        groups = self.collection.derived(fold_groups)
        if len(np.unique(groups[self._drawn_for])) < self.recipe.folds:
            groups = items(self.collection)
        if len(np.unique(groups[self._drawn_for])) < 2:
            groups = np.arange(len(groups))
        folds = self.rng.integers(self.recipe.folds, size=len(groups))
        members = self.rng.permutation(np.unique(groups[self._drawn_for]))
        folds[members] = np.arange(len(members)) % self.recipe.folds
        return folds[groups]

    @cached_property
    def pool(self) -> Ints:
        """Where negatives come from: the sample and the rejected images, less the examples."""
        return self.rows[(self.sampled | self.rejected[self.rows]) & ~self._drawn_for[self.rows]]

    def _narrow(self, pool: Ints, wanted: Mask) -> Ints:
        """The wanted part of the pool, unless that leaves too little."""
        return pool[wanted[pool]] if wanted[pool].sum() >= min(len(pool) / 2, _AMPLE_POOL) else pool

    def examples(self, source: str) -> Examples:
        """What the source's ensemble trains on."""
        positives, pool = self.positives[source], self.pool
        accepted = np.flatnonzero(self.accepted & ~self._drawn_for)
        if self.field_model:
            pool = self._narrow(pool, self.field_model.has_value | self.rejected)
        examples = Examples(positives, pool, pool, accepted=accepted)
        if self.thorough:
            return examples
        if self.recipe.borrow and source in self.collection.evidence:
            examples = self._with_related(examples, source)
        return self._guarded(examples) if self.recipe.guard else self._without_related(examples)

    def _with_related(self, examples: Examples, source: str) -> Examples:
        strength = relatedness(self.collection, source, self.tag, examples.positives, self.recipe.use_names)
        pool = self._narrow(examples.pool, strength < _RELATED_FROM)
        borrowed = np.flatnonzero((strength >= _RELATED_FROM) & ~self.carrying & ~self.mask(pool))
        chances = strength[borrowed] ** 1.5
        chances *= min(1, (self.recipe.max_positives - len(examples.positives)) / max(chances.sum(), 1))
        chances[self.rejected[borrowed]] = 0
        return replace(examples, pool=pool, borrowed=borrowed, chances=chances)

    def _guarded(self, examples: Examples) -> Examples:
        # The more tags an image has, the more it means that this tag is missing. So an image is repeated in the pool
        # once for each of its tags. A hard negative must not have many neighbours that carry the tag.
        collection = self.collection
        pool = self._narrow(examples.pool, collection.tag_counts > 0)
        pool = np.repeat(pool, collection.tag_counts[pool].clip(1, _MOST_REPEATS))
        voters = np.flatnonzero(self._drawn_for)
        unsupported = collection.derived(Ballot).count(voters) <= 2 * expected_votes(collection, voters)
        return replace(examples, pool=pool, hard_pool=pool[unsupported[pool]])

    def _without_related(self, examples: Examples) -> Examples:
        """As published: no negative has a synonym, a hyponym or one of the nearest tags."""
        collection = self.collection
        related = collection.derived(Lexicon).relatives(self.tag)
        related += collection.derived(Context).nearest(self.tag, min(len(collection.tags) // 200, 10))
        unrelated = ~self.mask(*(carriers(collection, source, related) for source in collection.evidence))
        pool = self._narrow(examples.pool, unrelated)
        return replace(examples, pool=pool, hard_pool=pool)
