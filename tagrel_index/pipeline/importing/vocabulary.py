"""Importing a trained vocabulary, wholly or not at all. A release then puts its models into service."""

from typing import IO, NamedTuple

import numpy as np
from safetensors import SafetensorError
from sqlalchemy import Connection
from sqlalchemy.exc import DataError, IntegrityError

from tagrel_index.errors import InputError, TagrelError
from tagrel_index.formats.options import ReadOptions
from tagrel_index.formats.thesauri.terms import Label, Term
from tagrel_index.formats.vocabulary_file import Features, Fitted, VocabularyFile
from tagrel_index.pipeline.configure import begin_set, first_set_name
from tagrel_index.pipeline.importing.thesaurus import import_thesaurus
from tagrel_index.scoring.blob import CorruptModel, NewerModel
from tagrel_index.scoring.grid import Grid
from tagrel_index.scoring.model import TagModel
from tagrel_index.scoring.scorer import Scorer
from tagrel_index.scoring.windows import WINDOWS
from tagrel_index.settings import Settings
from tagrel_index.store.database import stored_settings
from tagrel_index.store.database.connection import explain, lock
from tagrel_index.store.inputs import feature_sets, user_vectors
from tagrel_index.store.inputs.feature_sets import StoredSet
from tagrel_index.store.models import transfer
from tagrel_index.store.vocabulary import tag_surveys

# The errors that come from reading a blob which passes its checksum but was not written by tagrel.
_MALFORMED = (ValueError, LookupError, TypeError, SafetensorError)


class Imported(NamedTuple):
    features: str
    new_models: int
    unchanged_models: int


def import_vocabulary(db: Connection, settings: Settings, stream: IO[bytes], name: str, freeze: bool) -> Imported:
    """Each model becomes a new version of its tag. `name` is the file's, for messages."""
    try:
        file = VocabularyFile(stream)
        lock(db, "configure")
        lock(db, "tags")
        stored = _matching_set(db, settings, file)
        if listed := file.contents.terms:
            given = [Term(t.id, [Label(*own) for own in t.labels], t.broader, "its thesaurus") for t in listed]
            import_thesaurus(db, given, ReadOptions())
        are_new = _take_models(db, stored, file)
        transfer.take_decisions(db, file.contents)
        tag_surveys.add_missing(db, stored_settings.read(db).language)
        transfer.set_frozen(db, are_new, freeze)
    except InputError as error:
        raise InputError(f"cannot import {name}: {error}. Nothing was changed.") from None
    except (DataError, IntegrityError) as error:  # such as a step that makes a cycle with this collection's own
        raise InputError(f"cannot import {name}: {explain(error).rstrip('.')}. Nothing was changed.") from None
    new = sum(are_new.values())
    return Imported(stored.name, new, len(are_new) - new)


def _matching_set(db: Connection, settings: Settings, file: VocabularyFile) -> StoredSet:
    """The collection's feature set, which must match the file's. What it has not fixed yet is taken from the file."""
    theirs = file.contents.features
    if not feature_sets.all_sets(db):
        begin_set(db, settings, _first_set_name(db, settings, theirs))
    ours, *coming = feature_sets.all_sets(db)
    if coming:
        raise InputError(f"this collection's features are being changed to {coming[0].name}; import it after that")
    if ours.identity != theirs.identity:
        raise InputError(
            f"its models are for the features {theirs.name} ({theirs.identity}), and this collection has "
            f"{ours.name} ({ours.identity}). Change the setting `features` first, or train the tags here"
        )
    waiting = transfer.width_of_waiting_vectors(db) if ours.from_user else None
    if (width := feature_sets.fix(db, ours.id, "width", waiting or theirs.width)) != theirs.width:
        raise InputError(f"its models are for features of {theirs.width} numbers, and this collection's have {width}")
    for part in theirs.fitted:
        _match_fitted(db, ours, part, file.fitted(part) or b"")
    return ours


def _first_set_name(db: Connection, settings: Settings, theirs: Features) -> str:
    if stored_settings.read(db).features != "auto" or (
        user_vectors.exist(db) and not feature_sets.is_from_user(theirs.name)
    ):
        return first_set_name(db, settings)
    if "onnx:" in theirs.name:
        raise InputError("its features come from a model of your own. First run: tagrel settings features onnx:PATH")
    return theirs.name


def _match_fitted(db: Connection, ours: StoredSet, part: Fitted, content: bytes) -> None:
    if bytes(feature_sets.fix(db, ours.id, part, content)) != content:
        raise InputError(
            f"its models depend on the features' {part}, and this collection has fitted another to its own images. "
            "Import it into an empty database, before the images"
        )


def _take_models(db: Connection, stored: StoredSet, file: VocabularyFile) -> dict[int, bool]:
    """For each tag's id, whether its model is new here."""
    are_new: dict[int, bool] = {}
    grid = _grid(file)
    for place, learned in enumerate(file.contents.tags):
        blob = file.model(place)
        model = _opened(blob, learned.tag, grid, file.contents.features.width)
        if (tag_id := transfer.take_tag(db, learned)) in are_new:
            raise InputError(f"it lists the tag {learned.tag!r} twice")
        are_new[tag_id] = not transfer.has_model(db, tag_id, stored.id, blob)
        if are_new[tag_id]:
            transfer.add_model(db, tag_id, stored.id, learned, model, blob)
    return are_new


def _grid(file: VocabularyFile) -> Grid | None:
    content = file.fitted("grid")
    try:
        return None if content is None else Grid.from_bytes(content)
    except (TagrelError, *_MALFORMED):
        raise InputError("its grid is damaged, or from a later tagrel") from None


def _opened(blob: bytes, tag: str, grid: Grid | None, width: int) -> TagModel:
    """Read the model and try it on one vector, so that a bad one is refused now and does not fail in every worker."""
    try:
        model = TagModel.from_bytes(blob)
        blank = np.zeros((1, width), dtype=np.float32)
        scores = Scorer([model], grid, reconciled=False).score(blank, windows=np.zeros(1, WINDOWS))
    except NewerModel as error:
        raise InputError(f"{tag!r}: {error}") from None
    except (CorruptModel, InputError, *_MALFORMED):
        raise InputError(f"the model of {tag!r} is damaged, or does not fit the features") from None
    if not np.isfinite(scores.probability).all():
        raise InputError(f"the model of {tag!r} holds NaN or infinity")
    return model
