"""Counting what an image's owner wrote towards its probabilities. 30_answers.sql lays people's word over the result."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tagrel_index.annotation.selection import LIKELY, outvoted
from tagrel_index.arrays import Floats, Mask
from tagrel_index.scoring.families import Families

EVEN = 0.5
"""An owner's tag that no model can check is at least this probable."""


@dataclass(frozen=True)
class Written:
    """What owners wrote, as (images, tags) arrays."""

    own: Mask
    implied: Mask
    """The owner wrote a tag that implies this one, and that has no model."""
    held_out: Floats
    """For a pair that its model learned from, the probability by a model that did not. Otherwise NaN."""


@dataclass(frozen=True)
class Answers:
    """(images, tags) arrays. They are the columns of tagrel.scores."""

    probability: Floats
    likely: Mask
    vouched: Mask
    doubted: Mask


def with_owners_word(
    pictured: Floats,
    written: Written,
    families: Families,
    *,
    visual: Sequence[bool],
    may_doubt: Sequence[bool],
    written_odds: Sequence[float],
    exceptions: Sequence[float],
    suspect_below: Sequence[float],
) -> Answers:
    """`pictured` holds the probabilities from the pictures alone. The keywords have a value for each tag.

    `written_odds` is the factor by which a pair's odds rise when it is written, and `exceptions` is as in `Fit`.
    """
    probability = pictured.copy()
    checked = written.own & np.array(may_doubt, dtype=bool) & ~written.implied
    for values in families.values.values():
        # A field's model supposes that an image has one value, so it cannot check an owner who wrote two.
        checked[:, values] &= written.own[:, values].sum(axis=1, keepdims=True) == 1

    pairs = np.nonzero(written.own | written.implied)
    before = np.minimum(pictured[pairs] + np.array(exceptions)[pairs[1]], 1)
    raised = before * np.array(written_odds)[pairs[1]]
    fair = np.where(np.isnan(written.held_out[pairs]), raised / (raised + 1 - before), written.held_out[pairs])
    probability[pairs] = np.maximum(fair, np.where(checked[pairs], 1e-37, EVEN))

    for values in families.values.values():
        probability[:, values] = _shared_out(pictured[:, values], probability[:, values], written.own[:, values])
    _raise_parents(probability, families)

    doubted = checked & (probability < np.array(suspect_below, dtype=np.float32))
    vouched = (written.own & ~doubted) | written.implied
    likely = (probability >= LIKELY) & np.array(visual, dtype=bool) & ~outvoted(probability, families) & ~doubted
    _raise_parents(vouched, families)
    _raise_parents(likely, families)
    return Answers(probability, likely, vouched, doubted & ~vouched)


def _shared_out(pictured: Floats, probability: Floats, own: Mask) -> Floats:
    """One field's probabilities. What the owner's values leave goes to the others, and to none, in the same shares."""
    left_before, left_now = (np.maximum(1 - (values * own).sum(axis=1), 0) for values in (pictured, probability))
    left_before = np.maximum(left_before, (pictured * ~own).sum(axis=1) + 1e-30)  # against rounding
    scale = np.where(own.any(axis=1), left_now / left_before, 1)
    shared: Floats = np.where(own, probability, pictured * scale[:, None])
    return shared


def _raise_parents(values: Floats | Mask, families: Families) -> None:
    for parent in families.descendants:
        values[:, parent] = values[:, families.below(parent)].max(axis=1)
