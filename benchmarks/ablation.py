"""What each part of the recipe is worth where owners are thorough, with free tags and with fields.

python -m benchmarks.ablation [DATA] [--only objects ...]
"""

import argparse
from pathlib import Path

from benchmarks import labelled
from benchmarks.measures import mean_ap
from benchmarks.predictions import learn
from benchmarks.runs import print_table
from tagrel_index.learning.recipe import Recipe
from tagrel_index.scoring.scorer import Scorer

RECIPES = {
    "the default": Recipe(),
    "no names": Recipe(use_names=False),
    "one round, with no hard negatives": Recipe(rounds=1, hard_share=0),
    "no fields or regressions, as if owners were selective": Recipe(adapt=False),
}


def quality(data, recipe):
    return mean_ap(Scorer([tag.model for tag in learn(data, recipe)]).score(data.uploads).score, data.uploads_truth)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", nargs="?", type=Path, default=labelled.DEFAULT_FOLDER)
    parser.add_argument("--only", nargs="+", choices=labelled.NAMES, default=["aerial", "objects", "grocery", "crowd"])
    given = parser.parse_args()
    collections = [labelled.load(given.folder, name) for name in given.only]
    rows = ([change, *(quality(data, recipe) for data in collections)] for change, recipe in RECIPES.items())
    print_table("mAP on the uploads", ["change", *given.only], rows)


if __name__ == "__main__":
    main()
