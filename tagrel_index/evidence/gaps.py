"""Groups of similar pictures that no tag covers, and what each might be called."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence

import numpy as np
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.spatial.distance import squareform

from tagrel_index.arrays import Floats, Ints
from tagrel_index.evidence.subject_words import subject_words

SMALLEST_GROUP = 5
NEIGHBOURS = 8
SHARING_NEIGHBOURS = 2
"""A tag covers an image if this many of its neighbours have it too. Otherwise it says nothing of how they look."""
LIKENESS = 0.6
"""The mean cosine within a group, as a share of the usual cosine between an image and the last of its neighbours."""
LEAST_COSINE = 0.2
TITLED_SHARE = 0.3
"""A word names a group if this share of its titles has it, and it is `TITLED_LIFT` times as common as elsewhere."""
TITLED_LIFT = 2
FEWEST_TITLES = 3


def uncovered_groups(vectors: Floats, tags: Sequence[Collection[str]]) -> list[Ints]:
    """The rows of each group, its most typical first. The largest group comes first.

    `vectors` is (images, d), and `tags` has what each image shows. The images that no tag covers are clustered by
    average linkage, on the cosines of the centred vectors. A cluster is dropped if half of it has one tag after all.
    """
    if len(vectors) <= NEIGHBOURS:
        return []
    centred = vectors - vectors.mean(axis=0)
    centred /= np.maximum(np.linalg.norm(centred, axis=1, keepdims=True), np.finfo(np.float32).tiny)
    cosines = centred @ centred.T
    np.fill_diagonal(cosines, -1)
    nearest = np.array([np.argpartition(row, -NEIGHBOURS)[-NEIGHBOURS:] for row in cosines])
    usual = np.median(np.take_along_axis(cosines, nearest, axis=1).min(axis=1))

    def is_covered(row: int) -> bool:
        return any(sum(tag in tags[other] for other in nearest[row]) >= SHARING_NEIGHBOURS for tag in tags[row])

    rows = np.array([row for row in range(len(vectors)) if not is_covered(row)], dtype=np.int32)
    if len(rows) < SMALLEST_GROUP:
        return []
    distances = squareform(1 - cosines[np.ix_(rows, rows)], checks=False).clip(min=0)
    clusters = fcluster(linkage(distances, "average"), 1 - max(LIKENESS * usual, LEAST_COSINE), "distance")
    groups = []
    for cluster in np.flatnonzero(np.bincount(clusters) >= SMALLEST_GROUP):
        members = rows[clusters == cluster]
        commonest = max(Counter(tag for row in members for tag in tags[row]).values(), default=0)
        if 2 * commonest < len(members):
            groups.append(members[np.argsort(-cosines[np.ix_(members, members)].sum(axis=1), kind="stable")])
    return sorted(groups, key=lambda members: (-len(members), members[0]))


def names_from_titles(groups: Sequence[Ints], titles: Sequence[str], language: str) -> list[list[str]]:
    """For each group, the words that set its titles apart from all of `titles`, the most telling first."""
    words = [subject_words(title, language) for title in titles]
    overall = Counter(key for own in words for key in own)

    def names(members: Ints) -> list[str]:
        counts = Counter(key for row in members for key in words[row])
        spellings = {key: word for row in members[::-1] for key, word in words[row].items()}
        gains = {
            spellings[key]: count / len(members) - overall[key] / len(words)
            for key, count in counts.items()
            if count >= max(FEWEST_TITLES, TITLED_SHARE * len(members))
            and count / len(members) >= TITLED_LIFT * (overall[key] - count) / max(len(words) - len(members), 1)
        }
        return sorted(gains, key=lambda word: -gains[word])

    return [names(members) for members in groups]


def names_from_pictures(groups: Sequence[Ints], vectors: Floats, words: Mapping[str, Floats]) -> list[list[str]]:
    """For each group, all the words, by how well their text vectors fit it.

    Half of a word's fit to the whole collection is taken off, or every group of drawings would be called "drawing".
    """
    spellings, matrix, usual = list(words), np.array(list(words.values())), vectors.mean(axis=0)
    fits = (matrix @ (vectors[members].mean(axis=0) - usual / 2) for members in groups)
    return [[spellings[place] for place in np.argsort(-fit)] for fit in fits]
