"""What a training stores so that owner tags can be doubted fairly, whether they were written before it or after."""

import numpy as np
from scipy.special import expit, logit

from tagrel_index.arrays import Floats
from tagrel_index.evidence.collection import column as column_of
from tagrel_index.learning.training import Learned
from tagrel_index.pipeline.caches.collections import Loaded
from tagrel_index.scoring.scorer import Scorer
from tagrel_index.scoring.windows import of_rows
from tagrel_index.store.inputs.vectors import revision_of
from tagrel_index.store.models.held_out_scores import HeldOut


def fair_scores(loaded: Loaded, column: int, learned: Learned, suspect_below: float) -> tuple[HeldOut, float]:
    """The held-out scores, and the factor by which a pair's odds rise when its owner wrote the tag.

    The scores are those of the images that carry the tag. An image that the model was trained against may be given the
    tag later, so it is included if the model's own score would accuse it and the held-out one would not.
    """
    collection, rows = loaded.collection, learned.held_out_rows
    own = learned.held_out_labels | np.isin(rows, column_of(collection.presence, column)[0])

    def once_written(probability: Floats) -> Floats:
        raised: Floats = expit(logit(probability) + learned.written_lift)
        return raised

    fair = once_written(learned.negative_probabilities)
    cleared = np.flatnonzero((fair >= suspect_below) & ~np.isin(learned.negatives, rows[own]))
    biased = Scorer([learned.model], collection.grid, reconciled=False).score(
        collection.vectors[learned.negatives[cleared]], windows=of_rows(collection.windows, learned.negatives[cleared])
    )
    is_accused = once_written(biased.probability[:, 0]) < suspect_below
    accused = cleared[is_accused]

    kept = np.r_[rows[own], learned.negatives[accused]]
    held_out = HeldOut(
        loaded.image_ids[kept],
        np.array([revision_of(collection.vectors[row]) for row in kept], dtype=np.int64),
        np.r_[learned.held_out_scores[own], biased.score[is_accused, 0]].astype(np.float32),
        np.r_[learned.held_out_probabilities[own], fair[accused]].astype(np.float32),
        np.r_[learned.held_out_odds[own], logit(learned.negative_probabilities[accused])].astype(np.float32),
    )
    return loaded.for_every_copy(held_out), float(np.exp(learned.written_lift))
