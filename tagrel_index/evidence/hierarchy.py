"""A child's evidence counts for its parents."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from tagrel_index.evidence.collection import Collection
from tagrel_index.evidence.terms import without_misleading_mentions


def with_implied(collection: Collection) -> Collection:
    """The collection in which every image with evidence for a tag also has it for the tag's ancestors."""
    return collection.derived(_implied) if collection.parents or collection.terms else collection


def _implied(collection: Collection) -> Collection:
    families = collection.families
    collection = without_misleading_mentions(collection)  # or they would count for the broader terms too
    steps = [(tag, ancestor) for tag, ancestors in families.ancestors.items() for ancestor in ancestors]
    children, ancestors = np.array(steps, dtype=int).reshape(-1, 2).T
    upwards = sparse.csc_array((np.ones(len(steps)), (children, ancestors)), shape=(len(collection.tags),) * 2)

    def lifted(matrix: Any) -> Any:
        """A parent keeps its own value. Where it has none, it takes the mean of its children's."""
        given = (matrix != 0).astype(np.float32)
        inherited = (matrix @ upwards).multiply((given @ upwards).power(-1))
        return matrix + (inherited - inherited.multiply(given))

    evidence = {source: lifted(matrix) for source, matrix in collection.evidence.items()}
    # Fields are recognised from the tags as people wrote them. So they are passed on, and not looked for again after
    # the implied tags have been added.
    return replace(collection, evidence=evidence, fields=families.values)
