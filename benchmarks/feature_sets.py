"""Feature sets side by side: the default recipe learns each collection from its tags, and is tested on its uploads.

python -m benchmarks.feature_sets [DATA] [--features siglip+dinov2 ...] [--only grocery ...] [--images 1500]

The interval is that of the difference from the first set, from drawing the uploads again with replacement.
"""

import argparse
from dataclasses import replace
from pathlib import Path

import numpy as np

from benchmarks import extracted, labelled
from benchmarks.measures import mean_ap
from benchmarks.mirflickr import cached_neighbours
from benchmarks.predictions import answers_of, learn
from benchmarks.runs import print_table
from tagrel_index.evidence.fields import SUBJECT, field_and_value, name_text
from tagrel_index.learning.recipe import Recipe

_DRAWS = 100


def difference(scores, others, truth):
    """The 95% interval of the gain in mAP of `scores` over `others`."""
    rng, gains = np.random.default_rng(0), []
    for _ in range(_DRAWS):
        rows = rng.integers(len(truth), size=len(truth))
        drawn = np.ix_(rows, truth[rows].any(axis=0))
        gains.append(mean_ap(scores[drawn], truth[drawn]) - mean_ap(others[drawn], truth[drawn]))
    return "{:+.3f} to {:+.3f}".format(*np.quantile(gains, [0.025, 0.975]))


def load(folder, collection, name, images=None, uploads=None):
    """As `labelled.load`, with another feature set. `images` and `uploads` keep only the first so many."""
    data, folder = labelled.load(folder, collection), Path(folder) / collection
    vectors = extracted.described(name, folder, "collection", data.collection.vectors[:images])
    evidence = {"owner": data.collection.evidence["owner"][:images]}
    # Texts are slow to embed, so only the tags that are measured get theirs, and the commonest.
    named = np.flatnonzero(data.collection.names.scenes.any(axis=1))
    tags = data.collection.tags if collection == "mirflickr" else extracted.spellings(folder)
    own = extracted.names_of(name, [name_text(tags[tag], field_and_value(tags[tag])[0] or SUBJECT) for tag in named])
    bare, scenes = np.zeros((2, len(tags), vectors.shape[1]), np.float32)
    bare[named], scenes[named] = own.vectors, own.scenes
    learned_from = replace(
        data.collection,
        vectors=vectors,
        evidence=evidence,
        neighbours=cached_neighbours(vectors),
        names=replace(own, vectors=bare, scenes=scenes),
        grid=None,
    )
    return replace(
        data,
        collection=learned_from,
        truth=data.truth[:images],
        uploads=extracted.described(name, folder, "uploads", data.uploads[:uploads]),
        uploads_truth=data.uploads_truth[:uploads],
    )


def rows_of(folder, collection, sets, images, uploads):
    first = None
    for name in sets:
        data = load(folder, collection, name, images, uploads)
        answers, truth = answers_of(data, learn(data, Recipe())), data.uploads_truth
        gain = "" if first is None else difference(answers.score, first, truth)
        first, shown = answers.score if first is None else first, truth.any(axis=0)
        f1 = 2 * (answers.chosen & truth).sum() / (answers.chosen.sum() + truth.sum())
        sizes = f"{len(data.truth):,}; {len(truth):,}"
        yield collection, sizes, name, mean_ap(answers.score[:, shown], truth[:, shown]), gain, f1


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", nargs="?", type=Path, default=labelled.DEFAULT_FOLDER)
    parser.add_argument("--features", nargs="+", default=["siglip+dinov2", "siglip2+dinov2"])
    parser.add_argument("--only", nargs="+", choices=labelled.NAMES, default=labelled.NAMES)
    parser.add_argument("--images", type=int, help="keep only the first so many of each collection")
    parser.add_argument("--uploads", type=int, help="and so many of its uploads (default: the same number)")
    given = parser.parse_args()
    sizes = given.images, given.uploads or given.images
    rows = (row for name in given.only for row in rows_of(given.folder, name, given.features, *sizes))
    print_table("On the uploads", ["collection", "images; uploads", "features", "mAP", "gain", "F1"], rows)


if __name__ == "__main__":
    main()
