"""Relevant positives: each source ranks the images that it gives a tag, most relevant first.

A matrix in `Collection.evidence` is ranked by its values unless `RANKERS` has a function under its name. So a new
source is a new matrix, and at most one function.
"""

from collections.abc import Callable

import numpy as np

from tagrel_index.arrays import Floats, Ints
from tagrel_index.evidence.collection import Collection, column
from tagrel_index.evidence.semantic import semantic_field
from tagrel_index.evidence.sources import batches
from tagrel_index.evidence.voting import Ballot, neighbour_votes
from tagrel_index.learning.recipe import Recipe

Ranker = Callable[[Collection, int, Ints, Recipe], Floats]


def comb_sum(*scores: Floats) -> Floats:
    """The sum of the scores, each normalised to 1 - rank / n. Ranks start at 1, and ties share their mean rank."""
    total = np.zeros(len(scores[0]))
    for values in scores:
        _, group, sizes = np.unique(-values, return_inverse=True, return_counts=True)
        total += 1 - (sizes.cumsum() - (sizes - 1) / 2)[group] / len(values)
    return total


def _owner_relevance(collection: Collection, tag: int, rows: Ints, recipe: Recipe) -> Floats:
    field = semantic_field(collection, tag, rows)
    if recipe.positives == "semantic":
        return field
    # The paper gives every image the same number of voters. Here it varies, so the votes are divided by it.
    voters = collection.derived(Ballot).sizes[rows]
    return comb_sum(field, neighbour_votes(collection, rows)[rows] / np.maximum(voters, 1))


RANKERS: dict[str, Ranker] = {"owner": _owner_relevance}


def relevant_positives(collection: Collection, source: str, tag: int, recipe: Recipe, rng: np.random.Generator) -> Ints:
    """The source's best examples of the tag: at most `recipe.max_positives`, and one from each owner's batch."""
    rows, values = column(collection.evidence[source], tag)
    limit = min(recipe.max_positives, max(round(recipe.positive_share * len(rows)), recipe.min_examples))
    order = rng.permutation(len(rows))
    if len(rows) > limit and recipe.positives != "random":
        relevance = RANKERS[source](collection, tag, rows, recipe) if source in RANKERS else values
        order = order[np.argsort(-relevance[order], kind="stable")]
    rows = rows[order]
    if source == "owner":
        repeated = np.ones(len(rows), dtype=bool)
        repeated[np.unique(collection.derived(batches)[rows], return_index=True)[1]] = False
        # If few batches have the tag, further images of those batches are added, so that it can still be learned.
        rows = np.concatenate([rows[~repeated], rows[repeated][: max(2 * recipe.min_examples - (~repeated).sum(), 0)]])
    return rows[:limit]
