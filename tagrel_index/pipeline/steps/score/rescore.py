"""The rescore step: a range of images gets its scores by the staged entries of one release.

It only adds rows and locks none, so an image that an application is deleting cannot hold it up.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from sqlalchemy import Connection

from tagrel_index.pipeline.caches.answers import answered
from tagrel_index.pipeline.caches.scorers import Scored
from tagrel_index.pipeline.caches.workbench import Workbench
from tagrel_index.pipeline.steps.score.storing import blocks_of, for_range, store_scores
from tagrel_index.scoring.scores import Scores
from tagrel_index.store.inputs import feature_sets, parts
from tagrel_index.store.inputs.range_stamps import RANGE_WIDTH
from tagrel_index.store.inputs.vectors import Ids
from tagrel_index.store.jobs.job_queue import Batch
from tagrel_index.store.models import releases
from tagrel_index.store.models.releases import Entry, Range
from tagrel_index.store.results import scores


def rescore(bench: Workbench, batch: Batch) -> None:
    for_range(bench, batch, _rescore)


def _rescore(bench: Workbench, db: Connection, span: Range) -> None:
    staged = [entry for entry in releases.entries(db, span.release_id) if entry.state == "staged"]
    if not staged:
        return
    # Images that were uploaded or edited since the release opened have these scores already.
    done = scores.images_scored_by(db, [entry.id for entry in staged], span.first_image, span.last_image)
    image_ids, scored = _score_pictures(bench, db, span, staged, done)
    if len(image_ids):
        spoken = bench.spoken.among(db, span, staged, image_ids) if span.is_short else None
        store_scores(db, answered(db, image_ids, scored, spoken=spoken))
    files = set(parts.files_between(db, span.first_image, span.last_image)).difference(done, image_ids.tolist())
    for block in blocks_of(bench, db, files, staged):
        store_scores(db, block)


def _score_pictures(
    bench: Workbench, db: Connection, span: Range, staged: Sequence[Entry], done: Sequence[int]
) -> tuple[Ids, Scored]:
    """Score every vector of the range. A short release keeps only the images for which it will store something."""
    [stored] = [own for own in feature_sets.all_sets(db) if own.id == staged[0].feature_set_id]
    with_windows = not span.is_short or bench.scorers.look_at_windows(db, stored, staged)
    kept_ids, kept_scores = [], []
    numbers = range(span.first_image // RANGE_WIDTH, span.last_image // RANGE_WIDTH + 1)
    for whole in bench.ranges.scan(db, stored, numbers, with_windows):
        held = whole.between(span.first_image, span.last_image)
        scored = bench.scorers.score(db, stored, staged, held.vectors, held.ids, held.windows)
        wanted = ~np.isin(held.ids, done)
        if span.is_short:
            floors = np.array([entry.floor for entry in scored.entries], dtype=np.float32)
            reaches_a_floor = (scored.scores.probability >= floors).any(axis=1)
            wanted &= reaches_a_floor | bench.spoken.among(db, span, staged, held.ids)
        kept_ids.append(held.ids[wanted])
        kept_scores.append([values[wanted] for values in vars(scored.scores).values()])
    joined = Scores(*(np.concatenate(pieces) for pieces in zip(*kept_scores, strict=True)))
    return np.concatenate(kept_ids), replace(scored, scores=joined)
