"""Setting what owners wrote beside the scores of a batch of images."""

from typing import NamedTuple

import numpy as np
from sqlalchemy import Connection

from tagrel_index.annotation import narrowest
from tagrel_index.annotation.owners_word import Answers, Written, with_owners_word
from tagrel_index.arrays import Floats, Mask
from tagrel_index.pipeline.caches.scorers import Scored, family_columns
from tagrel_index.scoring.families import Families
from tagrel_index.store.inputs.vectors import Ids
from tagrel_index.store.results import scores


class Block(NamedTuple):
    """Some images' scores by the entries of one feature set."""

    image_ids: Ids
    scored: Scored
    answers: Answers
    spoken_of: Mask
    """The pairs that a person wrote or judged."""

    def passed_over(self) -> Mask:
        entries = self.scored.entries
        families = Families(len(entries), *family_columns(entries, [entry.side for entry in entries]))
        is_term, restricted = [entry.is_term for entry in entries], [entry.restricted for entry in entries]
        return narrowest.passed_over(self.answers, self.spoken_of, families, is_term, restricted)


def answered(
    db: Connection, image_ids: Ids, scored: Scored, held_out: Floats | None = None, spoken: Mask | None = None
) -> Block:
    """`image_ids` are in rising order. For files, `held_out` has each pair's probability if it is written.

    If it is known which of the images a person spoke of, `spoken` spares the others a look-up.
    """
    entries, shape = scored.entries, scored.scores.probability.shape
    asked = image_ids if spoken is None else image_ids[spoken]
    found = scores.spoken_pairs(db, asked.tolist(), [entry.id for entry in entries])
    pairs = np.searchsorted(image_ids, found["image_id"]), found["column"]
    written = Written(np.zeros(shape, dtype=bool), np.zeros(shape, dtype=bool), np.full(shape, np.nan, np.float32))
    spoken_of = np.zeros(shape, dtype=bool)
    written.own[pairs], written.implied[pairs], written.held_out[pairs] = found["own"], found["implied"], found["fair"]
    spoken_of[pairs] = True
    if held_out is not None:
        written.held_out[:] = held_out
    answers = with_owners_word(
        scored.scores.probability,
        written,
        Families(len(entries), *family_columns(entries, [entry.side for entry in entries])),
        visual=[profile.visual for profile in scored.profiles],
        may_doubt=[entry.may_doubt for entry in entries],
        written_odds=[entry.written_odds for entry in entries],
        exceptions=[entry.exceptions for entry in entries],
        suspect_below=[entry.suspect_below for entry in entries],
    )
    return Block(image_ids, scored, answers, spoken_of)
