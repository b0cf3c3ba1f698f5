"""Negative Bootstrap (Li and Snoek 2013, section 2.2), with the guards that owner tags need."""

from dataclasses import dataclass, field

import numpy as np

from tagrel_index.learning.arrays import Floats, Ints, Mask
from tagrel_index.learning.kernels import Kernel
from tagrel_index.learning.recipe import Recipe
from tagrel_index.learning.svm import solve

__all__ = ["Ensemble", "Examples", "Round", "negative_bootstrap"]

JUDGED_WEIGHT = 4
CANDIDATES_PER_NEGATIVE = 10


@dataclass
class Examples:
    """Rows to train on. Judged rows join every round, at four times the weight."""

    positives: Ints
    pool: Ints
    """Where random negatives come from."""
    hard_pool: Ints
    """Where hard negatives may come from."""
    judged: Ints = field(default_factory=lambda: np.empty(0, dtype=int))
    verdicts: Mask = field(default_factory=lambda: np.empty(0, dtype=bool))

    def within(self, allowed: Mask) -> "Examples":
        """The examples whose rows are allowed."""
        positives, pool, hard_pool = (rows[allowed[rows]] for rows in (self.positives, self.pool, self.hard_pool))
        kept = allowed[self.judged]
        return Examples(positives, pool, hard_pool, self.judged[kept], self.verdicts[kept])

    @property
    def trainable(self) -> bool:
        return bool((len(self.positives) or self.verdicts.any()) and (len(self.pool) or not self.verdicts.all()))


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
    fixed = np.concatenate([examples.positives, examples.judged])
    labels = np.concatenate([np.ones(len(examples.positives), dtype=bool), examples.verdicts])
    repeats = np.repeat([1, JUDGED_WEIGHT], [len(examples.positives), len(examples.judged)])
    count = min(max(int(labels.sum()), recipe.min_negatives), len(examples.pool))
    labels, repeats = np.pad(labels, (0, count)), np.pad(repeats, (0, count), constant_values=1)

    split = len(fixed)
    anchors = kernel.embed(fixed)
    gram = np.empty((split + count, split + count), dtype=np.float32)
    gram[:split, :split] = kernel.gram(anchors, anchors)
    total = kernel.compress(anchors[:0], np.zeros(0, dtype=np.float32))
    rounds: list[Round] = []
    for _ in range(recipe.rounds):
        wanted = round(count * recipe.hard_share) if rounds else 0
        hard = _hardest(kernel, total, examples.hard_pool, wanted, recipe.skip_share, rng)
        random = rng.choice(examples.pool, count, replace=False)
        negatives = np.concatenate([hard, random[~np.isin(random, hard, kind="table")]])[:count]
        points = kernel.embed(negatives)
        gram[split:, split:] = kernel.gram(points, points)
        gram[split:, :split] = kernel.gram(points, anchors)
        gram[:split, split:] = gram[split:, :split].T
        coefficients, intercept = solve(gram, labels, recipe.cost, repeats)
        total += kernel.compress(anchors, coefficients[:split]) + kernel.compress(points, coefficients[split:])
        rounds.append(Round(np.concatenate([fixed, negatives]), coefficients, intercept))
    return Ensemble(total / len(rounds), sum(svm.intercept for svm in rounds) / len(rounds), rounds)


def _hardest(kernel: Kernel, function: Floats, pool: Ints, count: int, skip: float, rng: np.random.Generator) -> Ints:
    if not count:
        return pool[:0]
    candidates = np.sort(rng.choice(pool, min(CANDIDATES_PER_NEGATIVE * count, len(pool)), replace=False))
    ranked = candidates[np.argsort(-kernel.score([function], candidates)[0])]
    return ranked[int(skip * len(ranked)) :][:count]
