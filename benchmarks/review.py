"""What review is worth: the service's own queue, answered from the collection's truth, against random judgments.

python -m benchmarks.review [FOLDER]
"""

import argparse
import tempfile
from collections import Counter
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from benchmarks import mirflickr
from benchmarks.reference import add_described
from tagrel_index.learning.scorers.calibration import average_precision
from tagrel_index.store.inputs.feature_sets import active_set
from tagrel_index.store.models import releases
from tests.service import Service

REPORTED = (50, 200)
ROUNDS = (25, 50, 100, 150, 200)
"""The judgments of a tag after which it is retrained. The page retrains more often."""


@contextmanager
def concept_service(folder, commonest=None):
    """A temporary service that has learned the 18 concepts, or the commonest tags, from the 12,000 photos."""
    concepts, known = mirflickr._photos(folder, "collection", "dinov2", None)
    if commonest:
        concepts = [tag for tag, _ in Counter(tag for tags in known.tags for tag in tags).most_common(commonest)]
    with tempfile.TemporaryDirectory() as home, Service(Path(home), vocabulary="listed") as service:
        add_described(service, folder, "collection")
        service.run("import", "tags", folder / "collection-tags.csv")
        service.sql("select tagrel.add_tag(unnest(:tags))", tags=concepts)
        service.run("wait")
        yield service


def precisions(service, concepts, uploads):
    """Each concept's AP on the uploads, by its active model. The service never sees the uploads."""
    with service.engine.connect() as db:
        stored = active_set(db)
        scored = service.bench.scorers.score(db, stored, releases.in_service(db), uploads.vectors)
    scores = dict(zip((profile.tag for profile in scored.profiles), scored.scores.score.T, strict=True))
    return np.array(
        [average_precision(scores[tag], truth) for tag, truth in zip(concepts, uploads.truth.T, strict=True)]
    )


def review(service, concepts, known, rounds, order=None):
    """Judge each concept up to each count in turn, and yield the count once the retrained models are in service."""
    api = service.client("http://127.0.0.1/api/v1")
    truth = {f"collection/{key}": row for key, row in zip(known.keys, known.truth.tolist(), strict=True)}
    for done, count in zip((0, *rounds), rounds, strict=False):
        for column, tag in enumerate(concepts):
            if order:
                keys = order[tag][done:count]
            else:
                asked = api.get("/review", params={"queue": "uncertain", "tag": tag, "limit": count - done})
                keys = [pair["image"] for pair in asked.raise_for_status().json()["results"]]
            answers = [{"image": key, "tag": tag, "relevant": truth[key][column]} for key in keys]
            if answers:  # a rare tag's queue can run dry
                api.post("/judgments", json=answers).raise_for_status()
        service.settle()
        yield count


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", type=Path, default=mirflickr.DEFAULT_FOLDER)
    folder = parser.parse_args().folder.resolve()
    concepts, known = mirflickr._photos(folder, "collection", "dinov2", None)
    _, uploads = mirflickr._photos(folder, "uploads", "siglip+dinov2", None)
    rng = np.random.default_rng(0)
    shuffled = {tag: [f"collection/{key}" for key in rng.permutation(known.keys)] for tag in concepts}
    with concept_service(folder) as original:
        before = precisions(original, concepts, uploads)
        print("| judgments a tag | chosen | mAP | gain | concepts improved | versions held back |")
        print("|---|---|---|---|---|---|")
        print(f"| 0 | | {before.mean():.3f} | | | |", flush=True)
        for name, rounds, order in (("queue", ROUNDS, None), ("random", REPORTED, shuffled)):
            with original.copy(name) as service:
                for count in review(service, concepts, known, rounds, order):
                    if count in REPORTED:
                        after = precisions(service, concepts, uploads)
                        judged = service.value("select count(*) from tagrel.judgments") / len(concepts)
                        held_back = service.value("select count(*) from tagrel.model_versions where state = 'rejected'")
                        print(
                            f"| {judged:g} | {name} | {after.mean():.3f} | {(after - before).mean():+.3f} "
                            f"| {(after > before).sum()} of {len(concepts)} | {held_back} |",
                            flush=True,
                        )


if __name__ == "__main__":
    main()
