"""What retraining changed: the images that a tag's model has changed its mind about."""

from dataclasses import dataclass

import numpy as np
from sqlalchemy import Connection

from tagrel_index.annotation.selection import LIKELY
from tagrel_index.pipeline.caches.scorers import stored_grid
from tagrel_index.pipeline.caches.workbench import Workbench
from tagrel_index.scoring.blob import CorruptModel
from tagrel_index.scoring.model import TagModel
from tagrel_index.scoring.scorer import Scorer
from tagrel_index.store.inputs import images
from tagrel_index.store.inputs.feature_sets import active_set
from tagrel_index.store.models import model_versions
from tagrel_index.store.review import judgments


@dataclass(frozen=True)
class Moved:
    count: int
    furthest: list[str]
    """The keys of those whose probability moved most."""


@dataclass(frozen=True)
class Changes:
    before: int
    after: int
    gained: Moved
    lost: Moved
    sampled: bool
    """Whether the counts are of a sample, rather than of the whole collection."""


def changes(bench: Workbench, db: Connection, tag: str, before: int, after: int, shown: int) -> Changes | None:
    """The images that only one of two versions finds likely. None if either cannot be read any more.

    Judged images are left out: what is of interest is what the model made of them for the others.
    """
    stored = active_set(db)
    kept = [version for number in (before, after) if (version := model_versions.numbered(db, tag, number, stored.id))]
    try:
        old_model, new_model = (TagModel.from_bytes(model_versions.blob(db, version.id)) for version in kept)
    except (CorruptModel, ValueError):
        return None
    sample = bench.samples.current(db, stored)
    scorer = Scorer([old_model, new_model], stored_grid(db, stored), reconciled=False)
    old, new = scorer.score(sample.vectors, windows=sample.windows).probability.T
    crossed = np.flatnonzero(
        ((old >= LIKELY) != (new >= LIKELY)) & ~np.isin(sample.ids, judgments.judged_images(db, tag))
    )
    crossed = crossed[np.argsort(-np.abs(new - old)[crossed])]

    def moved(upwards: bool) -> Moved:
        ids = sample.ids[crossed[(new[crossed] >= LIKELY) == upwards]].tolist()
        keys = images.keys(db, ids[:shown])
        return Moved(len(ids), [keys[image] for image in ids[:shown] if image in keys])

    return Changes(before, after, moved(True), moved(False), not sample.whole)
