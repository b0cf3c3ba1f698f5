"""Setting ground truth beside the live models, for an evaluation. Nothing stored is changed."""

from collections.abc import Iterable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from sqlalchemy import Connection

from tagrel_index.errors import InputError
from tagrel_index.evaluation.trial import Trial
from tagrel_index.formats.kinds import Record
from tagrel_index.pipeline.caches.collections import positions, recipe_for
from tagrel_index.pipeline.caches.workbench import Workbench
from tagrel_index.pipeline.importing.rows import stage_records
from tagrel_index.pipeline.steps.score.storing import selection_options
from tagrel_index.scoring.windows import of_rows
from tagrel_index.store.database import stored_settings
from tagrel_index.store.inputs import imports
from tagrel_index.store.inputs.feature_sets import active_set
from tagrel_index.store.inputs.imports import Truth
from tagrel_index.store.models import held_out_scores, releases
from tagrel_index.store.vocabulary import evidence


def build_trial(
    bench: Workbench, db: Connection, truth: Iterable[Record], folder: str | None = None, beside: Path | None = None
) -> Trial:
    stored, settings = active_set(db), stored_settings.read(db)
    read, _ = stage_records(db, "judgments", truth, folder, beside)
    rows = imports.as_truth(db, stored.id)
    if not rows:
        raise InputError(f"none of the truth's {read:,} rows names an image that has been described")
    notes = [f"{read - len(rows):,} rows of the truth name no described image."] * (read > len(rows))
    live = releases.in_service(db)
    learned = {entry.tag_id for entry in live}
    if unlearned := sorted({row.tag for row in rows if row.tag_id not in learned}):
        notes.append(f"These tags of the truth have no model, and are left out: {', '.join(unlearned)}.")
    rows = [row for row in rows if row.tag_id in learned]
    if not rows:
        raise InputError(f"none of the truth's tags has a model: {', '.join(unlearned[:10])}. See `tagrel tags`.")

    features = bench.features(stored)
    recipe, tag_ids = recipe_for(settings, features), learned.intersection(row.tag_id for row in rows)
    # Each image that the truth names, beside each of its pictures.
    named, image_ids = np.array(sorted({(row.image_id, picture) for row in rows for picture in row.pictures})).T
    examples = evidence.examples(db, tag_ids, 2 * recipe.max_positives)
    loaded = bench.collections.load(db, stored, features, [*image_ids.tolist(), *examples])
    is_loaded = np.isin(image_ids, loaded.members)  # an oversized vector is not loaded
    image_ids = image_ids[is_loaded]
    named, wholes = np.unique(named[is_loaded], return_inverse=True)
    usable = set(named.tolist())
    rows = [row for row in rows if row.image_id in usable]
    places = loaded.rows_of(image_ids)
    wanted = releases.with_families(live, {entry.model_id for entry in live if entry.tag_id in tag_ids})
    own_windows = of_rows(loaded.collection.windows, places)
    scored = bench.scorers.score(db, stored, wanted, loaded.collection.vectors[places], own_windows=own_windows)
    columns = np.flatnonzero([entry.tag_id in tag_ids for entry in scored.entries])
    entries, profiles = [scored.entries[c] for c in columns], [scored.profiles[c] for c in columns]
    scores = scored.scores.columns(columns)
    for column, entry in enumerate(entries):
        fair = partial(held_out_scores.substituted, db, entry.model_id, image_ids)
        scores.score[:, column] = fair(scores.score[:, column], "odds" if entry.field else "score")
        scores.probability[:, column] = fair(scores.probability[:, column], "probability")
    return Trial(
        concepts=[profile.tag for profile in profiles],
        truth=_matrix(rows, named, [entry.tag_id for entry in entries])[wholes],
        scores=scores,
        profiles=profiles,
        collection=loaded.collection,
        rows=places,
        recipe=recipe,
        judged_overlap=sum(row.judged for row in rows),
        selection=selection_options(settings),
        notes=notes,
        wholes=wholes,
    )


def _matrix(rows: Sequence[Truth], image_ids: Any, tag_ids: Sequence[int]) -> Any:
    """1, 0 or -1 for unknown. A truth that lists only true pairs means that its images' other pairs are false."""
    truth = np.full((len(image_ids), len(tag_ids)), -1, dtype=np.int8)
    images, tags, relevant = np.array(
        [(row.image_id, row.tag_id, row.relevant) for row in rows if row.tag_id in tag_ids]
    ).T
    truth[positions(image_ids, images), positions(np.array(tag_ids), tags)] = relevant
    return truth if (truth == 0).any() else truth.clip(0)
