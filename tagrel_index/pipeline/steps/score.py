"""The steps that score images against many models at once.

score     some new or edited images: every entry, and their annotations
prescore  the few images that a reviewer will see next: the early entries only
rescore   a range of images before a switch: the staged entries only
annotate  a range of images after a switch: the annotations that it may have changed
"""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from sqlalchemy import Connection

from tagrel_index.annotation.selection import select
from tagrel_index.arrays import Mask
from tagrel_index.pipeline.caches.answers import Block
from tagrel_index.pipeline.caches.best_parts import scored_blocks
from tagrel_index.pipeline.caches.scorers import family_columns
from tagrel_index.pipeline.caches.workbench import Workbench
from tagrel_index.settings import CollectionSettings
from tagrel_index.store.database.connection import call
from tagrel_index.store.database.locks import lock_stripes
from tagrel_index.store.inputs import descriptions, feature_sets, parts
from tagrel_index.store.jobs import job_queue
from tagrel_index.store.jobs.job_queue import Batch
from tagrel_index.store.models import releases
from tagrel_index.store.models.releases import Entry, Range
from tagrel_index.store.results import annotations, feed, scores

AT_ONCE = 1024  # images


def score(bench: Workbench, batch: Batch) -> None:
    with batch.result() as db:
        releases.keep_from_switching(db)
        lock_stripes(db, batch.subjects, shared=True)
        held = descriptions.hold(db, batch.subjects)
        batch.await_locks(db, held.locked)
        live = [entry for entry in _entries(bench, db) if entry.state != "replaced"]
        blocks = list(_score(bench, db, held.ours, live))
        # What a damaged model stored stays until a new one replaces it.
        scores.delete(db, held.ours, keep=[entry_id for block in blocks for entry_id in block.scored.unreadable])
        for block in blocks:
            _store_scores(db, block)
        _store_annotations(db, held.ours, blocks)
        job_queue.enqueue(db, "score", sorted(set(parts.files_of(db, held.ours).values())), urgent=batch.urgent)


def prescore(bench: Workbench, batch: Batch) -> None:
    # Two transactions, because ending an entry keeps uploads from being scored until the commit.
    with batch.transaction(locking="tags") as db:
        call(db, "_end_early_entries")
    with batch.result(locking="tags") as db:
        begun = releases.begin_early_entries(db)
        early = [entry for entry in _entries(bench, db) if entry.id in begun]
        image_ids = sorted(set().union(*begun.values()))
        for start in range(0, len(image_ids), AT_ONCE):
            for block in _score(bench, db, image_ids[start : start + AT_ONCE], early):
                _store_scores(db, block)


def rescore(bench: Workbench, batch: Batch) -> None:
    _for_range(bench, batch, _rescore)


def annotate(bench: Workbench, batch: Batch) -> None:
    _for_range(bench, batch, _annotate)


def _for_range(bench: Workbench, batch: Batch, work: Callable[[Workbench, Connection, Range], None]) -> None:
    [job] = batch.jobs.values()
    with batch.result() as db:
        releases.keep_from_switching(db)
        if (span := releases.open_range(db, job.subject)) is None:
            return
        if job.attempts > 1 and span.first_image < span.last_image:
            call(db, "_split_range", span.id)
        else:
            work(bench, db, span)
            call(db, "_finish_range", span.id)


def _rescore(bench: Workbench, db: Connection, span: Range) -> None:
    """This only adds rows and locks none, so an image that an application is deleting cannot hold it up."""
    lock_stripes(db, [span.first_image], shared=False)
    staged = [entry for entry in _entries(bench, db) if entry.state == "staged"]
    # Images that were uploaded or edited since the release opened have these scores already.
    done = scores.images_scored_by(db, [entry.id for entry in staged], span.first_image, span.last_image)
    image_ids = set(descriptions.between(db, span.first_image, span.last_image)) - done
    if under_the_floor := bench.screens.ruled_out(db, staged, span):
        always_stored = scores.spoken_pairs(db, under_the_floor, [entry.id for entry in staged])["image_id"]
        image_ids -= under_the_floor.difference(always_stored.tolist())
    for block in _score(bench, db, image_ids, staged):
        _store_scores(db, block)


def _annotate(bench: Workbench, db: Connection, span: Range) -> None:
    entries = _entries(bench, db)
    active = [entry for entry in entries if entry.state == "active"]
    if span.annotates_all:
        touched = set(descriptions.between(db, span.first_image, span.last_image))
    else:
        switched = [entry.id for entry in entries if entry.state == "replaced" or entry.release_id == span.release_id]
        touched = scores.images_scored_by(db, switched, span.first_image, span.last_image)
    held = descriptions.hold(db, touched)
    job_queue.enqueue(db, "score", held.locked)  # each waits for its lock on its own, and the release need not
    scores.delete(db, held.ours, keep=[entry.id for entry in entries if entry.state != "replaced"])
    if span.annotates_all:
        scores.forget_unlikely_choices(db, held.ours)
    _store_annotations(db, held.ours, list(_score(bench, db, held.ours, active)))


def _entries(bench: Workbench, db: Connection) -> list[Entry]:
    entries = releases.entries(db)
    bench.scorers.keep_only([entry.model_id for entry in entries if entry.state != "replaced"])
    return entries


def _score(bench: Workbench, db: Connection, image_ids: Collection[int], entries: Sequence[Entry]) -> Iterator[Block]:
    for stored in feature_sets.all_sets(db):
        own = [entry for entry in entries if entry.feature_set_id == stored.id]
        if own and image_ids:
            yield from scored_blocks(bench.scorers, db, stored, own, image_ids)


def _stored(block: Block) -> Mask:
    floors = np.array([entry.floor for entry in block.scored.entries], dtype=np.float32)
    return (block.answers.probability >= floors) | block.answers.vouched | block.spoken_of


def _store_scores(db: Connection, block: Block) -> None:
    scores.write(db, _pairs(block, _stored(block)))


def _pairs(block: Block, kept: Mask) -> scores.Pairs:
    places = np.flatnonzero(kept)
    rows, columns = np.divmod(places, kept.shape[1])
    entry_ids = np.array([entry.id for entry in block.scored.entries], dtype=np.int32)
    values = {"score": block.scored.scores.score, "box": block.scored.scores.box, **vars(block.answers)}
    return scores.Pairs(
        block.image_ids[rows], entry_ids[columns], **{name: array.take(places) for name, array in values.items()}
    )


def selection_options(settings: CollectionSettings) -> dict[str, Any]:
    """The default selector never goes below the floor, so a new model touches only the images that it stores."""
    floor = settings.floor if settings.selector == "expected-f" else 0
    return {
        "selector": settings.selector,
        "min_probability": max(settings.min_probability, floor),
        "max_tags": settings.max_tags,
        "top_k": settings.top_k,
    }


def _store_annotations(db: Connection, image_ids: Collection[int], blocks: Sequence[Block]) -> None:
    """Choose each image's tags among the active entries. A chosen pair is stored however improbable it is."""
    annotations.delete(db, image_ids)
    feed.note_images(db, image_ids)
    for block in blocks:
        scored = block.scored
        active = np.flatnonzero([entry.state == "active" for entry in scored.entries])
        if not len(active):
            continue
        options = selection_options(releases.selection_in_force(db))
        options["passed_over"] = block.passed_over()[:, active]
        fields, parents = family_columns([scored.entries[column] for column in active])
        profiles = [scored.profiles[column] for column in active]
        counted = replace(scored.scores, probability=block.answers.probability)
        chosen = select(counted.columns(active), profiles, **options, fields=fields, parents=parents)
        rows = np.repeat(np.arange(len(chosen)), [len(own) for own in chosen])
        columns = active[np.concatenate(chosen)]
        ranks = np.concatenate([np.arange(1, len(own) + 1, dtype=np.int32) for own in chosen])
        tag_ids = np.array([entry.tag_id for entry in scored.entries], dtype=np.int32)
        annotations.write(db, annotations.Selections(block.image_ids[rows], tag_ids[columns], ranks))
        annotated = np.zeros(scored.scores.score.shape, dtype=bool)
        annotated[rows, columns] = True
        scores.add_choices(db, _pairs(block, annotated & ~block.answers.likely & ~block.answers.doubted))
