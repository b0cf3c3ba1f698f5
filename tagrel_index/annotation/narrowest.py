"""Offering the narrowest term that is sure enough, and none of the headings above it."""

from collections.abc import Sequence

import numpy as np

from tagrel_index.annotation.owners_word import Answers
from tagrel_index.arrays import Mask
from tagrel_index.scoring.families import Families


def passed_over(
    answers: Answers, spoken_of: Mask, families: Families, is_term: Sequence[bool], restricted: Sequence[bool]
) -> Mask:
    """The pairs (images, tags) that must take up no place among an image's annotations.

    tagrel._is_held_back has the last word, since it knows the judgments. So a pair that a reviewer may have rejected
    does not displace its heading here, and the heading is there to be offered in its place.
    """
    passed = np.tile(np.array(restricted, dtype=bool), (len(spoken_of), 1))
    sure = answers.vouched | (answers.likely & ~spoken_of & ~passed)
    for heading, narrower in families.descendants.items():
        if is_term[heading]:
            passed[:, heading] |= sure[:, sorted(narrower)].any(axis=1)
    return passed
