"""Storing changed settings of the collection, and queueing the work that each change calls for."""

from collections.abc import Mapping

from sqlalchemy import Connection, Engine

from tagrel_index.features.sets import feature_set
from tagrel_index.settings import Settings
from tagrel_index.store import feature_sets, jobs, query_logs, stored_settings, vocabulary
from tagrel_index.store.database import call, lock

DEFAULT_FEATURES = "siglip+dinov2"

_RETRAIN = {"preset", "kernel", "fusion", "seed"}
_ANNOTATE = {"selector", "top_k", "min_probability", "max_tags"}
_READ_LOGS = {"preset", "min_examples", "vocabulary", "engine_weights", "default_engine_weight"}


def configure(engine: Engine, settings: Settings, asked: Mapping[str, object] | None = None) -> list[str]:
    """Apply `asked` (default: what the environment and tagrel.toml give). Returns the names that changed."""
    asked = settings.asked_of_collection() if asked is None else asked
    with engine.begin() as db:
        lock(db, "configure")
        stored = stored_settings.read(db).model_dump()
        changes = {name: given for name, given in asked.items() if given != stored[name]}
        stored_settings.write(db, changes)
        _follow_features(db, settings, str({**stored, **changes}["features"]))
        if changes.keys() & _RETRAIN:
            _train_again(db)
        if changes.keys() & _READ_LOGS:
            query_logs.resurvey(db)
        if "floor" in changes:
            jobs.enqueue_described(db, "score")
        elif changes.keys() & _ANNOTATE:
            jobs.enqueue_described(db, "annotate")
        if changes:
            jobs.enqueue(db, "survey")
    return sorted(changes)


def first_set_name(db: Connection) -> str:
    """The feature set of a collection that has none yet."""
    name = stored_settings.read(db).features
    if name != "auto":
        return name
    return "vectors" if feature_sets.any_user_vectors(db) else DEFAULT_FEATURES


def begin_first_set(db: Connection, settings: Settings, has_pixels: bool) -> None:
    """Images with no pixels leave the choice open: their vectors may be on the way."""
    name = first_set_name(db)
    if has_pixels or feature_sets.is_from_user(name):
        feature_sets.create(db, name, _identity(name, settings), "active")


def prepare_models(engine: Engine, settings: Settings) -> None:
    """Download and build what the waiting jobs will need, here, where the user sees the progress."""
    with engine.connect() as db:
        if not jobs.exist(db, "describe", "name", urgent_too=True):
            return
        target = feature_sets.target(db)
        name = target.name if target else first_set_name(db)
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
    _train_again(db)
    lock(db, "switch")
    for abandoned in sets[1:]:
        feature_sets.drop(db, abandoned.id)
    if identity != sets[0].identity:
        feature_sets.create(db, name, identity, "building")
    jobs.enqueue_all(db, "describe")
    jobs.enqueue(db, "survey")


def _train_again(db: Connection) -> None:
    call(db, "cancel_retraining")
    lock(db, "tags")
    vocabulary.forget_trainings(db)
