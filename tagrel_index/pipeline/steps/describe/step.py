"""The two steps that store previews and vectors.

describe    a new or changed image: read and decode it, once for every feature set
redescribe  an image whose pixels have not changed: give it the vectors that it lacks, or that the user wrote

A file with several pictures gets no vector. Its job stores their previews, and each is then described as an image.
An image that fails keeps all that was stored of it before.
"""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress

from sqlalchemy import Connection

from tagrel_index.errors import InputError, OutOfReachError, UnreadableError
from tagrel_index.pipeline import locations
from tagrel_index.pipeline.caches.workbench import Workbench
from tagrel_index.pipeline.configure import begin_first_set
from tagrel_index.pipeline.steps.describe.describers import Describer, Update
from tagrel_index.pipeline.steps.describe.moving_boxes import move_boxes
from tagrel_index.pipeline.steps.describe.splitting import store_parts
from tagrel_index.pipeline.steps.describe.vector_checks import refusals
from tagrel_index.store.database import counters
from tagrel_index.store.database.connection import autocommit, call
from tagrel_index.store.inputs import (
    descriptions,
    feature_sets,
    file_stamps,
    images,
    parts,
    readings,
    user_vectors,
    vectors,
    windows,
)
from tagrel_index.store.inputs.feature_sets import StoredSet
from tagrel_index.store.inputs.images import Source
from tagrel_index.store.inputs.user_vectors import Given
from tagrel_index.store.jobs import failures, job_queue
from tagrel_index.store.jobs.job_queue import Batch
from tagrel_index.store.models import held_out_scores
from tagrel_index.store.search import copies
from tagrel_index.store.vocabulary import unsurveyed_images

GROWTH_BETWEEN_SURVEYS = 1.25
"""Tags that wait for a larger collection are looked at again when it has grown by this factor."""
MOST_PARTS = 500
"""A batch begins no further file once it holds the previews of this many pages and scenes."""


def describe(bench: Workbench, batch: Batch) -> None:
    _run(bench, batch, Describer.describe)


def redescribe(bench: Workbench, batch: Batch) -> None:
    _run(bench, batch, lambda describer, source: describer.redescribe(source, batch.may_wait_for_source(source.id)))


def _run(bench: Workbench, batch: Batch, work: Callable[[Describer, Source], Update]) -> None:
    updates: dict[int, Update] = {}
    errors: dict[int, InputError] = {}
    with autocommit(bench.engine) as db:
        sources = {source.id: source for source in images.sources(db, batch.subjects)}
        if not feature_sets.all_sets(db):
            begin_first_set(db, bench.settings, has_pixels=any(source.has_pixels for source in sources.values()))
        sets = feature_sets.all_sets(db)
        describer = Describer(bench, db, sets, batch.subjects)
        stamps = _local_stamps(db, sources) if batch.kind == "describe" else {}
        for image, source in sources.items():
            if sum(len(update.split.parts) for update in updates.values() if update.split) >= MOST_PARTS:
                break
            try:
                updates[image] = work(describer, source)
            except InputError as error:
                errors[image] = error
        describer.finish()
        for stored in sets:
            for image, cause in refusals(db, stored, _vectors_in(stored, updates)).items():
                errors[image] = InputError(cause)
                del updates[image]
    with batch.result() as db:
        batch.put_back(db, sources.keys() - updates.keys() - errors.keys())
        held = images.hold(db, updates.keys() | errors.keys())
        locked = held.locked | descriptions.hold(db, held.ours).locked
        splits = {image: split for image in held.ours & updates.keys() if (split := updates[image].split)}
        locked |= {image for image in splits if not parts.hold(db, image)}
        batch.await_locks(db, locked)
        ours = held.ours - locked
        for image in sorted(ours & splits.keys()):
            try:
                store_parts(db, sources[image], splits[image], batch.urgent)
            except InputError as error:
                errors[image] = error
                del updates[image]
        for image in errors.keys() & ours:
            give_up_or_wait(db, batch, image, errors[image])
        updates = {image: update for image, update in updates.items() if image in ours}
        _leave_out_changed_vectors(sets, updates, describer.given, present=user_vectors.settle(db, ours))
        _store(db, batch, sets, sources, updates)
        if renewed := [image for image, update in updates.items() if update.description or update.vectors]:
            readings.queue(db, renewed, describer.has_text_model)
            parts.take_in_only_pages(db, renewed)
        file_stamps.write(db, {image: stamps[image] for image in stamps.keys() & updates.keys()})


def _local_stamps(db: Connection, sources: Mapping[int, Source]) -> dict[int, str]:
    """Taken before the files are read, these spare the recheck step from reading them again."""
    stamps = {}
    for image, source in sources.items():
        if source.uri and locations.local_path(source.uri):
            with suppress(InputError):  # reading the file will report it
                stamps[image] = locations.stamp(db, source.uri)
    return {image: stamp for image, stamp in stamps.items() if stamp}


def _leave_out_changed_vectors(
    sets: Sequence[StoredSet], updates: Mapping[int, Update], read: Mapping[int, Given], present: Mapping[int, int]
) -> None:
    """A user's vector that has changed since this job read it is left to the job that the change queued."""
    for image in read.keys() & updates.keys():
        if present.get(image) != read[image].digest:
            for stored in sets:
                if stored.from_user:
                    updates[image].vectors.pop(stored.id, None)


def _vectors_in(stored: StoredSet, updates: Mapping[int, Update]) -> dict[int, vectors.Vectors]:
    return {image: update.vectors[stored.id] for image, update in updates.items() if stored.id in update.vectors}


def give_up_or_wait(db: Connection, batch: Batch, image: int, error: InputError) -> None:
    if isinstance(error, OutOfReachError):
        batch.await_source(db, image, str(error))
    else:
        batch.fail(db, image, str(error), retryable=isinstance(error, UnreadableError))


def _store(
    db: Connection,
    batch: Batch,
    sets: Sequence[StoredSet],
    sources: Mapping[int, Source],
    updates: Mapping[int, Update],
) -> None:
    """Write what differs, and queue what follows from it. Old scores stay until the score step replaces them."""
    described = {image: update.description for image, update in updates.items() if update.description}
    move_boxes(db, described)
    descriptions.write(db, described)
    copies.renew(db, described)
    failures.clear(db, "redescribe", updates)
    to_score: set[int] = set()
    replaced: set[int] = set()
    for stored in sets:
        before = {image: sources[image].revision_in(stored.id) for image in updates}
        offered = _vectors_in(stored, updates)
        new = {image: vector for image, vector in offered.items() if vectors.revision_of(vector) != before[image]}
        gone = {
            image for image, update in updates.items() if stored.id in update.withdrawn and before[image] is not None
        }
        vectors.write(db, stored.id, new, given=stored.from_user)
        seen = {image: updates[image].windows[stored.id] for image in new if stored.id in updates[image].windows}
        windows.write(db, stored.id, seen)
        if stored.from_user:
            vectors.drop_former(db, stored.id, offered.keys() - new.keys())
        vectors.delete(db, stored.id, gone)
        replaced |= gone | {image for image in new if before[image] is not None}
        # A set that is filling has no models, and only bulk work keeps it from going on to get some.
        if stored.state != "filling" or batch.urgent:
            to_score |= new.keys() | gone
    # A file that has just been split keeps its results until its parts have theirs.
    to_score -= {image for image, update in updates.items() if update.split and update.split.parts}
    job_queue.enqueue(db, "score", sorted(to_score), urgent=batch.urgent)
    held_out_scores.delete(db, replaced)
    unsurveyed_images.mark_and_survey(db, replaced, new_pixels=True)
    first_described = [image for image, update in updates.items() if update.vectors and not sources[image].revisions]
    unsurveyed_images.mark_and_survey(db, first_described)
    files = {file for image in replaced.union(first_described) if (file := sources[image].file_id)}
    unsurveyed_images.mark_and_survey(db, files, new_pixels=True)
    grown = max(first_described, default=0) > GROWTH_BETWEEN_SURVEYS * counters.read(db, "surveyed_through")
    if grown or len(sets) > 1:  # the survey is followed by a release job, which sees whether the next set is full
        job_queue.enqueue(db, "survey")
    if first_described and not batch.urgent:
        call(db, "_begin_head_start")
