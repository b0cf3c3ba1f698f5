"""Every image's score for a tag, from the vectors."""

from collections.abc import Iterator, Sequence
from itertools import chain

import numpy as np
from sqlalchemy import Connection

from tagrel_index.errors import SetupError
from tagrel_index.pipeline.caches.best_parts import scored_blocks
from tagrel_index.pipeline.caches.workbench import Workbench
from tagrel_index.scoring.windows import WINDOWS
from tagrel_index.store.inputs import images, parts, vectors
from tagrel_index.store.inputs.feature_sets import StoredSet, active_set
from tagrel_index.store.jobs import tag_status
from tagrel_index.store.models import model_versions, releases
from tagrel_index.store.results import relevance

CHUNK = 2000


def all_scores(bench: Workbench, db: Connection, tags: Sequence[str]) -> Iterator[tuple[str, str, float, float]]:
    """(image, tag as asked, score, probability) for every image. Wrong tags are refused before the first row."""
    asked = {}
    for tag in tags:
        if (model := model_versions.active(db, tag)) is None:
            raise tag_status.no_model(db, tag)
        asked[tag] = model.id
    stored = active_set(db)
    wanted = releases.with_families(releases.in_service(db), set(asked.values()))
    blank = np.zeros((1, stored.width or 1), np.float32)
    readable = bench.scorers.score(db, stored, wanted, blank, own_windows=np.zeros(1, WINDOWS)).entries
    columns = {entry.model_id: column for column, entry in enumerate(readable)}
    for tag in (tag for tag in asked if asked[tag] not in columns):
        raise SetupError(f"the model of {tag!r} is damaged, and queued for training. Run `tagrel wait`.")

    def rows() -> Iterator[tuple[str, str, float, float]]:
        chunks = (scored_blocks(bench.scorers, db, stored, wanted, ids) for ids in _chunks(db, stored))
        for block in chain.from_iterable(chunks):
            ids = block.image_ids
            keys, known = images.keys(db, ids.tolist()), relevance.overruled(db, ids.tolist(), tags)
            for image, score, probability in zip(
                ids.tolist(), block.scored.scores.score.tolist(), block.answers.probability.tolist(), strict=True
            ):
                if image not in keys:
                    continue  # it was deleted meanwhile
                for tag, model_id in asked.items():
                    column = columns[model_id]
                    chance = known.get((image, tag), probability[column])
                    yield keys[image], tag, round(score[column], 6), round(chance, 6)

    return rows()


def _chunks(db: Connection, stored: StoredSet) -> Iterator[list[int]]:
    """The images that have a vector, and then the files that some of them are parts of."""
    ids = vectors.shuffled(db, stored.id)[0].tolist()
    ids += sorted(set(parts.files_of(db, ids).values()).difference(ids))
    for start in range(0, len(ids), CHUNK):
        yield ids[start : start + CHUNK]
