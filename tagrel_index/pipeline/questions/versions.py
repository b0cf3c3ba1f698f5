"""Comparing two versions of a tag's model on the evidence as it is now."""

from collections.abc import Sequence

import numpy as np
from sqlalchemy import Connection

from tagrel_index.annotation.selection import LIKELY
from tagrel_index.errors import InputError
from tagrel_index.learning.scorers.calibration import auc
from tagrel_index.pipeline.caches.file_evidence import on_parts
from tagrel_index.pipeline.caches.scorers import stored_grid
from tagrel_index.pipeline.caches.workbench import Workbench
from tagrel_index.scoring.model import TagModel
from tagrel_index.scoring.scorer import Scorer
from tagrel_index.store.inputs.feature_sets import active_set
from tagrel_index.store.models import held_out_scores, model_versions
from tagrel_index.store.vocabulary import evidence

BEST = 100


def compare_versions(bench: Workbench, db: Connection, tag: str, numbers: Sequence[int]) -> list[tuple[object, ...]]:
    """Rows of a measure and its value for each version, on the collection's sample."""
    stored = active_set(db)
    sample = bench.samples.current(db, stored)
    found = evidence.of_images(db, sample.ids)
    states = {version.version: version.state for version in model_versions.versions(db, tag)}
    columns, best = [], []
    for number in numbers:
        version = model_versions.numbered(db, tag, number, stored.id)
        if version is None:
            raise InputError(f"{tag!r} has no version {number}; `tagrel models list` shows those that are kept")
        own = found[found["tag_id"] == version.tag_id]
        own = on_parts(db, own, sample.ids, np.arange(len(sample.ids)), sample.vectors, [version.tag_id], None)
        labels = np.isin(sample.ids, np.setdiff1d(own["image_id"], own["image_id"][own["strength"] < 0]))
        scores = Scorer(
            [TagModel.from_bytes(model_versions.blob(db, version.id))], stored_grid(db, stored), reconciled=False
        ).score(sample.vectors, windows=sample.windows)
        fair = held_out_scores.substituted(db, version.id, sample.ids, scores.score[:, 0])
        best.append(set(np.argsort(-scores.score[:, 0])[:BEST].tolist()))
        columns.append(
            {
                "state": states[number],
                "examples learned from": len(version.positives),
                "AUC when trained": version.quality,
                "AUC on today's evidence": float(auc(fair, labels)) if 0 < labels.sum() < len(labels) else None,
                "sampled images that show it": int((scores.probability >= LIKELY).sum()),
            }
        )
    rows: list[tuple[object, ...]] = [(measure, *(column[measure] for column in columns)) for measure in columns[0]]
    return [*rows, (f"best {BEST} in common", *[len(set.intersection(*best))] * len(numbers))]
