"""What is missing: groups of similar pictures that no tag covers, and how much of the catalogue has terms."""

import hashlib
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from sqlalchemy import Connection

from tagrel_index.evidence.gaps import names_from_pictures, names_from_titles, uncovered_groups
from tagrel_index.evidence.starters import starter_words
from tagrel_index.pipeline.caches.groups import first_copies
from tagrel_index.pipeline.caches.workbench import Workbench
from tagrel_index.store.catalogue import coverage
from tagrel_index.store.database import stored_settings
from tagrel_index.store.inputs import captions, feature_sets, images, vectors
from tagrel_index.store.vocabulary import tag_usage

MOST_IMAGES = 5000  # every two are compared
EXAMPLES = 8
NAMES_OF_EACH_KIND = 2
SHOWN_GROUPS = 20
SHOWN_VALUES = 12


class Gap(NamedTuple):
    group: str
    """A digest of the examples. So naming a group by it judges just the images that the person saw."""
    images: int
    names: list[str]
    """The likeliest first."""
    examples: list[str]


class Gaps(NamedTuple):
    groups: list[Gap]
    looked_at: int
    """How many images were compared."""


def find_gaps(bench: Workbench, db: Connection, matching: Sequence[str] = ()) -> Gaps:
    """The largest group comes first."""
    if (stored := feature_sets.active(db)) is None:
        return Gaps([], 0)
    revisions = coverage.sample(db, stored.id, matching, MOST_IMAGES)
    keys = images.keys(db, revisions)
    ids, matrix = vectors.read(db, stored, list(keys))
    distinct = np.unique(first_copies(db, ids, np.array([revisions[image] for image in ids.tolist()], dtype=np.int64)))
    listed, matrix = ids[distinct].tolist(), matrix[distinct]
    shown = coverage.narrowest_tags(db, listed)
    groups = uncovered_groups(matrix, [set(shown.get(image, ())) for image in listed])

    language, texts = stored_settings.read(db).language, captions.of_images(db, keys.values())
    names = [names_from_titles(groups, ["\n".join(texts.get(keys[image], ())) for image in listed], language)]
    if groups and (features := bench.features(stored)) and features.has_names:
        words = starter_words(language)  # their vectors come with tagrel, so no text model is loaded
        text_vectors = dict(zip(words, features.embed_names(list(words.values())), strict=True))
        names.append(names_from_pictures(groups, matrix, text_vectors))

    gaps = []
    for members, *kinds in zip(groups, *names, strict=True):
        examples = [keys[listed[row]] for row in members[:EXAMPLES]]
        offered = list(dict.fromkeys(name for kind in kinds for name in kind[:NAMES_OF_EACH_KIND]))
        digest = hashlib.sha256(repr(sorted(examples)).encode()).hexdigest()[:6]
        gaps.append(Gap(digest, len(members), tag_usage.fit_to_propose(db, offered), examples))
    return Gaps(gaps, len(listed))
