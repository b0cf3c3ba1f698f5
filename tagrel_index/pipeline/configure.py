"""Storing changed settings of the collection, and queueing the work that each change calls for."""

from collections.abc import Mapping

from sqlalchemy import Connection, Engine

from tagrel_index.evidence.words import ENGLISH
from tagrel_index.features.extractors.siglip import Siglip
from tagrel_index.features.extractors.siglip2 import Siglip2
from tagrel_index.features.sets import feature_set
from tagrel_index.pipeline.thumbnails import are_thumbnails
from tagrel_index.settings import Settings
from tagrel_index.store.database import stored_settings
from tagrel_index.store.database.connection import call, lock
from tagrel_index.store.inputs import feature_sets, queries, readings, user_vectors
from tagrel_index.store.jobs import job_queue

DEFAULT_FEATURES = "regions"
THUMBNAIL_FEATURES = "siglip2+dinov2"
OLDER_FEATURES = "siglip+dinov2"
# Images in a batch. With no model to run, an image takes a fiftieth of the time.
EXTRACTED_AT_ONCE, COPIED_AT_ONCE = 16, 256

_RETRAIN = {"preset", "kernel", "fusion", "seed", "language"}
_READ_LOGS = {"preset", "min_examples", "vocabulary", "engine_weights", "default_engine_weight"}


def configure(engine: Engine, settings: Settings, asked: Mapping[str, object] | None = None) -> dict[str, object]:
    """Apply `asked` (default: what the environment and tagrel.toml give). Returns the old values of what changed.

    A change to the floor or the selector needs nothing here: the next release sees it.
    """
    asked = settings.asked_of_collection() if asked is None else asked
    with engine.begin() as db:
        lock(db, "configure")
        stored = stored_settings.read(db).model_dump()
        changes = {name: given for name, given in asked.items() if given != stored[name]}
        stored_settings.write(db, changes)
        _follow_features(db, settings, str({**stored, **changes}["features"]))
        if changes.keys() & _RETRAIN:
            call(db, "_forget_trainings")
        if changes.keys() & _READ_LOGS:
            queries.resurvey(db)
        if changes.keys() & {"reading", "features"} and (newest := feature_sets.newest(db)):
            has_text_model = not newest.from_user and feature_set(newest.name, None, settings.cache).has_names
            readings.queue(db, None, has_text_model)
        if changes:
            job_queue.enqueue(db, "survey")
    return {name: stored[name] for name in sorted(changes)}


def first_set_name(db: Connection, settings: Settings) -> str:
    """The feature set of a collection that has none yet."""
    chosen = stored_settings.read(db)
    if chosen.features != "auto":
        return chosen.features
    if user_vectors.exist(db):
        return "vectors"
    # A machine that was given the older model by hand cannot download the newer one, and in English does not need it.
    folder = settings.model_folder
    has_only_the_older = folder and Siglip.files[0].is_in(folder) and not Siglip2.files[0].is_in(folder)
    if has_only_the_older and chosen.language == ENGLISH:
        return OLDER_FEATURES
    return THUMBNAIL_FEATURES if are_thumbnails(db) else DEFAULT_FEATURES


def begin_first_set(db: Connection, settings: Settings, has_pixels: bool) -> None:
    """Images with no pixels leave the choice open: their vectors may be on the way."""
    name = first_set_name(db, settings)
    if has_pixels or feature_sets.is_from_user(name):
        begin_set(db, settings, name)


def begin_set(db: Connection, settings: Settings, name: str) -> None:
    """Make this the active set, unless there is one by now."""
    feature_sets.create(db, name, _identity(name, settings), "active")
    _size_batches(db, name)


def prepare_models(engine: Engine, settings: Settings) -> None:
    """Download and build what the waiting jobs will need, here, where the user sees the progress."""
    with engine.connect() as db:
        if not job_queue.exist(db, "describe", "redescribe", "name"):
            return
        target = feature_sets.newest(db)
        name = target.name if target else first_set_name(db, settings)
    if not feature_sets.is_from_user(name):
        feature_set(name, settings.model_folder, settings.cache).prepare()


def _identity(name: str, settings: Settings) -> str:
    if feature_sets.is_from_user(name):
        return name
    return feature_set(name, settings.model_folder, settings.cache).identity


def _follow_features(db: Connection, settings: Settings, name: str) -> None:
    """Build the named set beside the active one, unless it is that one."""
    sets = feature_sets.all_sets(db)
    if name == "auto":
        if not sets:
            return
        name = sets[-1].name
    identity = _identity(name, settings)
    if not sets:
        return
    if identity == sets[-1].identity:
        feature_sets.rename(db, sets[-1].id, name)
        return
    call(db, "_give_up_next_set")
    active = feature_sets.all_sets(db)[0]  # read under the lock: the next set may have been switched to just now
    is_new = identity != active.identity
    if is_new:
        feature_sets.create(db, name, identity, "filling")
    _size_batches(db, name)
    # The vectors that the user has given so far belong to the active set. A new set of theirs waits for others.
    job_queue.enqueue_descriptions(db, failed_only=is_new and active.from_user and feature_sets.is_from_user(name))
    job_queue.enqueue(db, "survey")


def _size_batches(db: Connection, name: str) -> None:
    job_queue.set_describing_batch(db, COPIED_AT_ONCE if feature_sets.is_from_user(name) else EXTRACTED_AT_ONCE)
