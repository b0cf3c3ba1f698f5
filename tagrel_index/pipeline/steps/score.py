"""The three steps that score a batch of images against many models at once.

score     a new or edited image: every model, and its annotations
rescore   during a release: the new models only
annotate  after a switch: the annotations only
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sqlalchemy import Connection

from tagrel_index.annotation.selection import select
from tagrel_index.pipeline.caches.scorers import Scored
from tagrel_index.pipeline.caches.workbench import Workbench
from tagrel_index.settings import CollectionSettings
from tagrel_index.store import feature_sets, images, models, results, stored_settings
from tagrel_index.store.database import Row
from tagrel_index.store.feature_sets import Ids
from tagrel_index.store.jobs import Batch

Mask = NDArray[np.bool_]


def score(bench: Workbench, batch: Batch) -> None:
    _run(bench, batch, lambda model: True, store_scores=True, store_annotations=True)


def rescore(bench: Workbench, batch: Batch) -> None:
    _run(bench, batch, lambda model: not model.active, store_scores=True, store_annotations=False)


def annotate(bench: Workbench, batch: Batch) -> None:
    _run(bench, batch, lambda model: model.active, store_scores=False, store_annotations=True)


def _run(
    bench: Workbench, batch: Batch, uses: Callable[[Row], bool], store_scores: bool, store_annotations: bool
) -> None:
    with batch.result() as db:
        models.keep_from_switching(db)
        held, locked = images.hold_descriptions(db, batch.subjects)
        batch.postpone(db, locked)
        if not held:
            return
        settings = stored_settings.read(db)
        live = {stored: models.live(db, stored.id) for stored in feature_sets.all_sets(db)}
        bench.scorers.keep_only([model for own in live.values() for model in own])
        wanted = {stored: [model for model in own if uses(model)] for stored, own in live.items()}
        results.delete_scores(db, held, [model.id for own in wanted.values() for model in own if store_scores])
        if store_annotations:
            results.delete_annotations(db, held)
        for stored, own in wanted.items():
            if not own:
                continue
            ids, vectors = feature_sets.read_vectors(db, stored, sorted(held))
            if not len(ids):
                continue
            scored = bench.scorers.score(db, stored, own, vectors)
            likely = scored.scores.probability >= settings.floor
            if store_scores:
                results.write_scores(db, _pairs(ids, scored, likely | _written(db, ids, scored.models)))
            if store_annotations:
                annotated = _annotate(db, ids, scored, settings)
                results.add_missing_scores(db, _pairs(ids, scored, annotated & ~likely))


def _pairs(ids: Ids, scored: Scored, kept: Mask) -> results.Pairs:
    places = np.flatnonzero(kept)
    rows, columns = np.divmod(places, kept.shape[1])
    model_ids = np.array([model.id for model in scored.models], dtype=np.int32)
    score, probability = scored.scores.score.take(places), scored.scores.probability.take(places)
    return results.Pairs(ids[rows], model_ids[columns], score, probability)


def _written(db: Connection, ids: Ids, scored: Sequence[Row]) -> Mask:
    """The pairs that a person wrote or judged. A tag has two columns while its new model is staged."""
    pairs = results.written_pairs(db, ids.tolist())
    tag_ids, columns = np.unique([model.tag_id for model in scored], return_inverse=True)
    pairs = pairs[np.isin(pairs["tag_id"], tag_ids)]
    written = np.zeros((len(ids), len(tag_ids)), dtype=bool)
    written[np.searchsorted(ids, pairs["image_id"]), np.searchsorted(tag_ids, pairs["tag_id"])] = True
    return np.take(written, columns, axis=1)


def selection_options(settings: CollectionSettings) -> dict[str, Any]:
    """The default selector never goes below the floor, so a new model touches only the images that it stores."""
    floor = settings.floor if settings.selector == "expected-f" else 0
    return {
        "selector": settings.selector,
        "min_probability": max(settings.min_probability, floor),
        "max_tags": settings.max_tags,
        "top_k": settings.top_k,
    }


def _annotate(db: Connection, ids: Ids, scored: Scored, settings: CollectionSettings) -> Mask:
    """Choose and store each image's tags among the active models. Returns the chosen pairs."""
    annotated = np.zeros(scored.scores.score.shape, dtype=bool)
    active = np.flatnonzero([model.active for model in scored.models])
    if not len(active):
        return annotated
    chosen = select(
        scored.scores.columns(active),
        [scored.profiles[column] for column in active],
        **selection_options(settings),
    )
    rows = np.repeat(np.arange(len(ids)), [len(own) for own in chosen])
    columns = active[np.concatenate(chosen)]
    ranks = np.concatenate([np.arange(1, len(own) + 1, dtype=np.int32) for own in chosen])
    tag_ids = np.array([model.tag_id for model in scored.models], dtype=np.int32)
    results.write_annotations(db, ids[rows], tag_ids[columns], ranks, scored.scores.probability[rows, columns])
    annotated[rows, columns] = True
    return annotated
