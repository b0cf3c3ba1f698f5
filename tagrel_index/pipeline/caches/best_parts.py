"""Scoring images by their ids. A file of several pictures has, for each tag, the scores of its best page or scene."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from sqlalchemy import Connection

from tagrel_index.annotation.some_part import when_written
from tagrel_index.pipeline.caches.answers import Block, answered
from tagrel_index.pipeline.caches.scorers import Scorers
from tagrel_index.scoring.scores import Scores
from tagrel_index.store.inputs import parts, vectors
from tagrel_index.store.inputs.feature_sets import StoredSet
from tagrel_index.store.inputs.vectors import Ids
from tagrel_index.store.models.releases import Entry
from tagrel_index.store.results import scores

PARTS_AT_ONCE = 1024  # unless one file has more


def scored_blocks(
    scorers: Scorers, db: Connection, stored: StoredSet, entries: Sequence[Entry], image_ids: Collection[int]
) -> Iterator[Block]:
    """Images that have neither a vector nor a part with one are left out."""
    found, matrix = vectors.read(db, stored, sorted(image_ids))
    if len(found):
        yield answered(db, found, scorers.score(db, stored, entries, matrix, found))
    others = set(image_ids).difference(found.tolist())
    for file_of in _in_chunks(parts.by_file(db, others) if others else {}):
        found, matrix = vectors.read(db, stored, sorted(file_of))
        if len(found):
            block = answered(db, found, scorers.score(db, stored, entries, matrix, found))
            yield _of_files(db, block, np.array([file_of[part] for part in found.tolist()]))


def _in_chunks(by_file: Mapping[int, Sequence[int]]) -> Iterator[dict[int, int]]:
    """The file of each part, for some whole files at a time."""
    chunk: dict[int, int] = {}
    for file, own in by_file.items():
        chunk |= dict.fromkeys(own, file)
        if len(chunk) >= PARTS_AT_ONCE:
            yield chunk
            chunk = {}
    if chunk:
        yield chunk


def _of_files(db: Connection, block: Block, files: Ids) -> Block:
    """`block` is of parts, and `files` has the file of each."""
    scored, part_ids, entry_ids = block.scored, block.image_ids, [entry.id for entry in block.scored.entries]
    probability = block.answers.probability.copy()
    held_out = np.full(probability.shape, np.nan, np.float32)
    fair = scores.held_out_pairs(db, part_ids.tolist(), entry_ids)
    held_out[np.searchsorted(part_ids, fair["image_id"]), fair["column"]] = fair["fair"]
    rejected = scores.rejected_pairs(db, part_ids.tolist(), entry_ids)
    pairs = np.searchsorted(part_ids, rejected["image_id"]), rejected["column"]
    probability[pairs], held_out[pairs] = 0, np.nan

    file_ids = np.unique(files)
    members = [np.flatnonzero(files == file) for file in file_ids]
    best = np.array([rows[np.lexsort((scored.scores.score[rows], probability[rows]), axis=0)[-1]] for rows in members])
    values: dict[str, Any] = vars(scored.scores) | {"probability": probability}
    del values["box"]  # a place in one page is no place in the file's contact sheet
    values = {name: np.take_along_axis(own, best, axis=0) for name, own in values.items()}
    of_best = Scores(**values)
    written_odds = np.array([entry.written_odds for entry in scored.entries])
    chances = np.minimum(probability + np.array([entry.exceptions for entry in scored.entries]), 1)
    written = np.array([when_written(chances[rows], held_out[rows], written_odds) for rows in members])
    return answered(db, file_ids, replace(scored, scores=of_best), written)
