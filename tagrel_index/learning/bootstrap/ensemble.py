"""Negative Bootstrap (Li and Snoek 2013, section 2.2), with the guards that owner tags need."""

from dataclasses import dataclass, field

import numpy as np

from tagrel_index.arrays import Floats, Ints, Mask
from tagrel_index.learning.bootstrap.kernels import Kernel
from tagrel_index.learning.bootstrap.svm import solve
from tagrel_index.learning.recipe import Recipe

CANDIDATES_PER_NEGATIVE = 10


@dataclass
class Examples:
    """Rows to train on."""

    positives: Ints
    pool: Ints
    """Where random negatives come from. A row that is repeated is drawn more often."""
    hard_pool: Ints
    """Where hard negatives may come from."""
    borrowed: Ints = field(default_factory=lambda: np.empty(0, dtype=int))
    """Images that carry a related tag. In each round, each is a positive with its probability in `chances`."""
    chances: Floats = field(default_factory=lambda: np.empty(0))
    accepted: Ints = field(default_factory=lambda: np.empty(0, dtype=int))
    """Images that a person judged to show the tag.

    They are removed from the negatives after those are drawn, so that a new judgment does not change the random draw.
    """

    def within(self, allowed: Mask) -> "Examples":
        """The examples whose rows are allowed."""
        everything = self.positives, self.pool, self.hard_pool, self.accepted
        positives, pool, hard_pool, accepted = (rows[allowed[rows]] for rows in everything)
        lent = allowed[self.borrowed]
        return Examples(positives, pool, hard_pool, self.borrowed[lent], self.chances[lent], accepted)

    @property
    def trainable(self) -> bool:
        return bool(len(self.positives) and not np.isin(self.pool, self.accepted).all())


@dataclass
class Round:
    """One SVM: the sum of coefficient * K(x, row), plus the intercept."""

    rows: Ints
    coefficients: Floats
    intercept: float


@dataclass
class Ensemble:
    """The mean of the rounds, compressed into one function and a bias."""

    function: Floats
    bias: float
    rounds: list[Round]


def negative_bootstrap(kernel: Kernel, examples: Examples, recipe: Recipe, rng: np.random.Generator) -> Ensemble:
    """Train `recipe.rounds` SVMs, each against negatives that the earlier ones mistake for positives."""
    total = kernel.compress(kernel.embed(examples.pool[:0]), np.zeros(0, dtype=np.float32))
    rounds: list[Round] = []
    for _ in range(recipe.rounds):
        borrowed = examples.borrowed[rng.random(len(examples.borrowed)) < examples.chances]
        positives = np.concatenate([examples.positives, borrowed])
        count = round(recipe.negatives_per_positive * len(positives))
        count = min(max(min(count, recipe.max_positives), len(positives), recipe.min_negatives), len(examples.pool))
        wanted = round(count * recipe.hard_share) if rounds else 0
        hard = _hardest(kernel, total, examples.hard_pool, wanted, recipe.skip_share, rng)
        random = rng.choice(examples.pool, count, replace=False)
        negatives = np.concatenate([hard, random[~np.isin(random, hard, kind="table")]])[:count]
        if len(examples.accepted):
            negatives = _without(negatives, examples)

        rows = np.concatenate([positives, negatives])
        points = kernel.embed(rows)
        coefficients, intercept = solve(kernel.gram(points), np.arange(len(rows)) < len(positives), recipe.cost)
        total += kernel.compress(points, coefficients)
        rounds.append(Round(rows, coefficients, intercept))
    return Ensemble(total / len(rounds), sum(svm.intercept for svm in rounds) / len(rounds), rounds)


def _without(negatives: Ints, examples: Examples) -> Ints:
    """The negatives without the accepted images. If that leaves none, one other image of the pool stands in."""
    kept = negatives[~np.isin(negatives, examples.accepted)]
    return kept if len(kept) else np.setdiff1d(examples.pool, examples.accepted)[:1]


def _hardest(kernel: Kernel, function: Floats, pool: Ints, count: int, skip: float, rng: np.random.Generator) -> Ints:
    """The `count` random candidates that `function` scores highest, after passing over the top share `skip`.

    The very highest are passed over because they are often positives that nobody tagged.
    """
    if not count:
        return pool[:0]
    candidates = np.sort(rng.choice(pool, min(CANDIDATES_PER_NEGATIVE * count, len(pool)), replace=False))
    ranked = candidates[np.argsort(-kernel.score([function], candidates)[0])]
    return ranked[int(skip * len(ranked)) :][:count]
