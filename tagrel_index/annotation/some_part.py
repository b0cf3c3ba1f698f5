"""How probable a file's keyword is, when all that it says is that some page or scene shows the tag."""

import numpy as np

from tagrel_index.arrays import Floats

_SURE = 1e-7  # in single precision, a probability nearer than this to 1 says nothing of its odds


def when_written(pictured: Floats, held_out: Floats, written_odds: Floats) -> Floats:
    """For each tag, the chance that some part of one file shows it, if the file's owner wrote it.

    `pictured` and `held_out` are (parts, tags), and the three arguments are as in `with_owners_word`. The keyword was
    meant for one of the parts, so the odds are the mean of those that it would have on each. The best of many parts
    would look good by chance alone. But a part that fits with no keyword still does so in a long file.
    """
    odds = np.where(np.isnan(held_out), _odds(pictured) * written_odds, _odds(held_out))
    pooled = np.maximum(odds.mean(axis=0), odds.max(axis=0) / written_odds)
    chances: Floats = pooled / (1 + pooled)
    return chances


def _odds(probability: Floats) -> Floats:
    return probability / np.maximum(1 - probability.astype(np.float64), _SURE)
