"""Whether more evidence does harm: a few examples beside a name, and titles beside a museum's terms.

python -m benchmarks.evidence [DATA] [--only examples titles] [--seeds 3]
"""

import argparse
import csv
from dataclasses import replace
from pathlib import Path

import numpy as np
from scipy import sparse

from benchmarks import extracted, labelled
from benchmarks.measures import mean_ap
from benchmarks.mirflickr import cached_neighbours
from benchmarks.predictions import answers_of, learn
from benchmarks.runs import print_table
from benchmarks.titles import mentions
from tagrel_index.learning.noise.tagging_estimate import estimate_tagging
from tagrel_index.learning.recipe import Recipe
from tagrel_index.scoring.scorer import Scorer

EXAMPLES, TAGS, WORKS = 5, 70, 800


def examples(folder, seeds):
    """Up to `TAGS` tags of each collection are new to it, and have their name, a few examples, or both.

    A misleading name is **simulated**, as 0.4 of the tag's own name and 0.6 of another's. Its examples are judgments.
    """
    rows = []
    for name in "mirflickr", "objects", "aerial", "museum":
        data = labelled.load(folder, name)
        runs = [_few(data, np.random.default_rng(seed)) for seed in range(seeds)]
        rows.append([name, *np.mean(runs, axis=0)])
    header = ["the name alone", f"and {EXAMPLES} owner tags", "a misleading name", f"and {EXAMPLES} yeses"]
    print_table("mAP on the uploads", ["collection", *header, "the yeses alone"], rows)


def _few(data, rng):
    places = np.arange(len(data.columns))[:: -(-len(data.columns) // TAGS)]
    columns, names = np.array(data.columns)[places], data.collection.names
    tagged, accepted = (sparse.lil_array(data.collection.presence.shape) for _ in range(2))
    for place, tag in zip(places, columns, strict=True):
        tagged[rng.permutation(np.flatnonzero(data.given[:, place]))[:EXAMPLES], tag] = 1
        accepted[rng.permutation(np.flatnonzero(data.truth[:, place]))[:EXAMPLES], tag] = 1
    vectors, scenes = names.vectors.copy(), names.scenes.copy()
    for texts in vectors, scenes:
        texts[columns] = 0.4 * texts[columns] + 0.6 * texts[np.roll(columns, len(columns) // 2)]
    misleading = replace(names, vectors=vectors, scenes=scenes)
    untagged = replace(data.collection, evidence={}, fields={}, tagging=estimate_tagging(data.collection))

    def quality(**changes):
        learned = learn(replace(data, collection=replace(untagged, **changes), columns=columns), Recipe())
        scores = Scorer([tag.model for tag in learned]).score(data.uploads).score
        return mean_ap(scores, data.uploads_truth[:, places])

    return [
        quality(),
        quality(evidence={"owner": tagged}),
        quality(names=misleading),
        quality(names=misleading, judgments=accepted),
        quality(names=None, judgments=accepted),
    ]


def titles(folder, seeds):
    """Random sets of `WORKS` of the museum's works, whose terms are nearly all right, without and with their titles."""
    data, museum, rows = labelled.load(folder, "museum"), folder / "museum", []
    with (museum / "catalogue.csv").open(encoding="utf-8") as file:
        title = {row["Image File"]: row["Title"] for row in csv.DictReader(file)}
    said = mentions([title[path.name] for path in extracted.paths_of(museum, "collection")], data.collection.tags) > 0
    for seed in range(seeds):
        works = np.sort(np.random.default_rng(seed).permutation(len(said))[:WORKS])
        vectors, terms = data.collection.vectors[works], {"owner": data.collection.evidence["owner"][works]}
        for label, evidence in ("terms", terms), ("and titles", terms | {"caption": said[works] * 1.0}):
            collection = replace(
                data.collection, vectors=vectors, evidence=evidence, neighbours=cached_neighbours(vectors)
            )
            own = replace(data, collection=collection, truth=data.truth[works])
            answers, tagging = answers_of(own, learn(own, Recipe())), estimate_tagging(collection)
            suspects, quality = (answers.suspect & own.truth).sum(), mean_ap(answers.score, data.uploads_truth)
            rows.append([str(seed), label, tagging.written, tagging.wrong, str(suspects), quality])
    print_table(f"{WORKS} of the museum's works", ["seed", "evidence", "written", "wrong", "suspects", "mAP"], rows)


def main():
    experiments = {run.__name__: run for run in (examples, titles)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", nargs="?", type=Path, default=labelled.DEFAULT_FOLDER)
    parser.add_argument("--only", nargs="+", choices=experiments, default=list(experiments))
    parser.add_argument("--seeds", type=int, default=3)
    given = parser.parse_args()
    for name in given.only:
        experiments[name](given.folder, given.seeds)


if __name__ == "__main__":
    main()
