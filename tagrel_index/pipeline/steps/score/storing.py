"""What the three steps share: scoring images by their ids, choosing their tags, and storing both."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np
from sqlalchemy import Connection

from tagrel_index.annotation.selection import select_pairs
from tagrel_index.arrays import Ints
from tagrel_index.pipeline.caches.answers import Block
from tagrel_index.pipeline.caches.best_parts import scored_blocks
from tagrel_index.pipeline.caches.scorers import family_columns
from tagrel_index.pipeline.caches.workbench import Workbench
from tagrel_index.settings import CollectionSettings
from tagrel_index.store.database.connection import call
from tagrel_index.store.inputs import descriptions, feature_sets
from tagrel_index.store.jobs import job_queue
from tagrel_index.store.jobs.job_queue import Batch
from tagrel_index.store.models import releases
from tagrel_index.store.models.releases import Entry, Range
from tagrel_index.store.results import annotations, scores

Choices = dict[int, list[int]]
"""The ids of each image's tags, best first. An image that gets none is left out."""


def for_range(bench: Workbench, batch: Batch, work: Callable[[Workbench, Connection, Range], None]) -> None:
    """Do a range's job, while nobody else writes the results of its images."""
    [job] = batch.jobs.values()
    with batch.result() as db:
        releases.keep_from_switching(db)
        if (span := releases.open_range(db, job.subject)) is None:
            return
        if job.attempts > 1 and span.first_image < span.last_image:
            call(db, "_split_range", span.id)
        else:
            call(db, "_lock_range", span.first_image, span.last_image)
            work(bench, db, span)
            call(db, "_finish_range", span.id)


def blocks_of(
    bench: Workbench, db: Connection, image_ids: Collection[int], entries: Sequence[Entry]
) -> Iterator[Block]:
    for stored in feature_sets.all_sets(db):
        own = [entry for entry in entries if entry.feature_set_id == stored.id]
        if own and image_ids:
            yield from scored_blocks(bench.scorers, db, stored, own, image_ids)


def store_scores(db: Connection, block: Block) -> None:
    kept = block.answers.probability >= np.array([entry.floor for entry in block.scored.entries], dtype=np.float32)
    kept |= block.answers.vouched
    kept |= block.spoken_of
    scores.write(db, _pairs(block, *np.divmod(np.flatnonzero(kept), kept.shape[1])))


def _pairs(block: Block, rows: Ints, columns: Ints) -> scores.Pairs:
    entry_ids = np.array([entry.id for entry in block.scored.entries], dtype=np.int32)
    values = {name: getattr(block.scored.scores, name) for name in ("score", "box", "owner_chance")}
    values |= vars(block.answers)
    return scores.Pairs(
        block.image_ids[rows], entry_ids[columns], **{name: array[rows, columns] for name, array in values.items()}
    )


def selection_options(settings: CollectionSettings) -> dict[str, Any]:
    """The default selector never goes below the floor, so its choice follows from the stored pairs."""
    floor = settings.floor if settings.selector == "expected-f" else 0
    return {
        "selector": settings.selector,
        "min_probability": max(settings.min_probability, floor),
        "max_tags": settings.max_tags,
        "top_k": settings.top_k,
    }


def chosen_pairs(db: Connection, block: Block) -> tuple[Ints, Ints]:
    """The rows and columns of the pairs that are chosen among the active entries, each image's best first."""
    scored = block.scored
    active = np.flatnonzero([entry.state == "active" for entry in scored.entries])
    if not len(active):
        return active, active
    options = selection_options(releases.selection_in_force(db))
    if any(entry.is_term or entry.restricted for entry in scored.entries):
        options["passed_over"] = block.passed_over()[:, active]
    options["fields"], options["parents"] = family_columns([scored.entries[column] for column in active])
    counted = replace(scored.scores, probability=block.answers.probability).columns(active)
    rows, columns = select_pairs(counted, [scored.profiles[column] for column in active], **options)
    return rows, active[columns]


def as_choices(block: Block, rows: Ints, columns: Ints) -> Choices:
    tag_ids = np.array([entry.tag_id for entry in block.scored.entries])[columns].tolist()
    chosen_for, starts = np.unique(rows, return_index=True)
    spans = pairwise([*starts.tolist(), len(rows)])
    return {
        image: tag_ids[start:end]
        for image, (start, end) in zip(block.image_ids[chosen_for].tolist(), spans, strict=True)
    }


def choose_afresh(db: Connection, blocks: Iterable[Block]) -> Choices:
    """For images that were just scored by every model. A chosen pair is stored however improbable it is."""
    choices: Choices = {}
    for block in blocks:
        rows, columns = chosen_pairs(db, block)
        choices |= as_choices(block, rows, columns)
        unlikely = ~(block.answers.likely[rows, columns] | block.answers.doubted[rows, columns])
        scores.add_choices(db, _pairs(block, rows[unlikely], columns[unlikely]))
    return choices


def store_choices(db: Connection, image_ids: Collection[int], choices: Mapping[int, list[int]]) -> dict[int, set[int]]:
    """Write the choices that differ from the stored ones. Returns, for each of those, the tags that came or went."""
    before = annotations.chosen(db, image_ids)
    differing = hold_or_requeue(db, [image for image in image_ids if before.get(image) != choices.get(image)])
    annotations.write(db, {image: choices.get(image, []) for image in sorted(differing)})
    return {image: set(before.get(image, ())) ^ set(choices.get(image, ())) for image in differing}


def hold_or_requeue(db: Connection, image_ids: Collection[int]) -> set[int]:
    """The images that could be locked. Each other one waits in a job of its own, so that a release need not."""
    if not image_ids:
        return set()
    held = descriptions.hold(db, image_ids)
    job_queue.enqueue(db, "score", held.locked)
    return held.ours
