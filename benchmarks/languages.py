"""Learning MIRFLICKR's 18 concepts from their names alone, in eight languages. The names are model-translated.

python -m benchmarks.languages [MIRFLICKR] [--features siglip2+dinov2] [--images 1500] [--choose]

No image has a tag. Most of the names are starter words, which the service reads in English while a collection has few
tags, so each language is measured as written and then with that help. --choose tests on the collection's own truth and
leaves the uploads alone, for trying changes.
"""

import argparse
import csv
from pathlib import Path

import numpy as np

from benchmarks import extracted, mirflickr
from benchmarks.measures import mean_ap, share
from benchmarks.runs import print_table
from tagrel_index.evidence.collection import Collection
from tagrel_index.evidence.fields import name_text
from tagrel_index.evidence.starters import starter_words
from tagrel_index.learning.recipe import Recipe
from tagrel_index.learning.training import learn_tag
from tagrel_index.scoring.scorer import Scorer


def photos(given, part):
    """The concepts, and the part's vectors and truth."""
    concepts, found = mirflickr._photos(given.folder, part, "siglip+dinov2", given.images)
    return concepts, extracted.described(given.features, given.folder, part, found.vectors), found.truth


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", nargs="?", type=Path, default=mirflickr.DEFAULT_FOLDER)
    parser.add_argument("--features", default="siglip2+dinov2")
    parser.add_argument("--images", type=int, help="keep only the first so many of the collection, and of the uploads")
    parser.add_argument("--only", nargs="+", help="the codes of the languages to measure")
    parser.add_argument("--choose", action="store_true")
    given = parser.parse_args()
    concepts, vectors, _ = photos(given, "collection")
    _, tested, truth = photos(given, "collection" if given.choose else "uploads")
    with (given.folder / "concepts-in-languages.csv").open(encoding="utf-8") as file:
        translated = {row["en"]: row for row in csv.DictReader(file)}

    def figures(words, language):
        names = extracted.names_of(given.features, [name_text(word) for word in words], language=language)
        collection = Collection(vectors, concepts, names=names)
        scores = Scorer([learn_tag(collection, tag, Recipe()).model for tag in range(len(concepts))]).score(tested)
        chance, likely = scores.probability, scores.probability > 0.5
        said = f"{share(chance[likely]):.2f}, {share(truth[likely]):.2f}"
        return mean_ap(scores.score, truth), np.square(chance - truth).mean(), said, chance.sum() / truth.sum()

    def row(language):
        words, starters = [translated[concept][language] for concept in concepts], starter_words(language)
        return language, *figures(words, language), figures([starters.get(word, word) for word in words], language)[0]

    header = ["language", "mAP", "Brier", "above 0.5: said, true", "sum over count", "mAP with the starter words"]
    title = f"{len(vectors):,} images, tested on {len(tested):,}"
    print_table(title, header, map(row, given.only or translated[concepts[0]]))


if __name__ == "__main__":
    main()
