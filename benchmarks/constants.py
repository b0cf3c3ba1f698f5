"""The noise model's constants, each chosen while one collection is left out, and then tried on that collection.

python -m benchmarks.constants [DATA]

One constant changes at a time. The measure is the log-loss of held-out probabilities against the truth of the
collection's own images, as a multiple of the loss under today's value. The uploads, on which the other benchmarks
report, are never looked at. Free tags are scored by the quick look that the learner takes at the commonest ones.
"""

import argparse
from dataclasses import replace
from functools import cache
from pathlib import Path
from unittest.mock import patch

import numpy as np
from scipy.special import xlogy

from benchmarks import labelled
from benchmarks.runs import print_table
from tagrel_index.learning.fields import softmax
from tagrel_index.learning.noise import label_noise, reports, tagging_estimate
from tagrel_index.learning.recipe import Recipe


def log_loss(probability, truth):
    probability = probability.astype(float).clip(1e-6, 1 - 1e-6)
    return -float(np.mean(xlogy(truth, probability) + xlogy(~truth, 1 - probability)))


def free_tags_loss(folder, name):
    data = labelled.load(folder, name)
    looks = data.collection.derived(tagging_estimate.quick_looks)
    tagging = tagging_estimate.from_looks(list(looks.values()))
    said = [label_noise.from_evidence(*look, tagging).probability(look.scores) for look in looks.values()]
    return log_loss(np.array(said).T, data.truth[:, list(looks)])


def fields_loss(folder, name):
    """Of the probabilities that count the owners' word too. The crowd's two sets of answers are one collection."""
    losses = []
    for case in [name, labelled.WORST_CROWD] if name == "crowd" else [name]:
        data = labelled.load(folder, case)
        collection, rows = replace(data.collection), np.arange(len(data.truth))
        for field in collection.families.values:
            model = softmax.field_model_of(collection, field, Recipe())
            losses.append(log_loss(model.posterior.probabilities(rows)[:, :-1], data.truth[:, model.values]))
    return np.mean(losses)


FREE_TAGS = cache(free_tags_loss), ("aerial", "objects", "museum")
FIELDS = cache(fields_loss), ("fashion", "grocery", "crowd")
CONSTANTS = [
    (tagging_estimate, "CLEAREST", (0.25, 0.5, 1), FREE_TAGS),
    (tagging_estimate, "MARGIN", (0, 0.15, 0.3), FREE_TAGS),
    (label_noise, "APART", (4, 7, 12), FREE_TAGS),
    (softmax, "WRONG_PER_PASS", (0.025, 0.05, 0.1), FIELDS),
    (softmax, "LOOK_ALIKE_IMAGES", (10, 30, 100), FIELDS),
    (reports, "GUESS_SHARE", (0, 0.3, 0.6), FIELDS),
]


def rows_of(folder, module, constant, values, problem):
    loss, names = problem
    today, losses = np.array([loss(folder, name) for name in names]), []
    for value in values:
        measure = loss if value == getattr(module, constant) else loss.__wrapped__
        with patch.object(module, constant, value):
            losses.append([measure(folder, name) for name in names] / today)
    losses = np.array(losses)
    for place, name in enumerate(names):
        chosen = np.delete(losses, place, axis=1).mean(axis=1).argmin()
        tried = ", ".join(f"{value}: {own:.3f}" for value, own in zip(values, losses[:, place], strict=True))
        yield constant, str(getattr(module, constant)), name, str(values[chosen]), losses[chosen, place], tried


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", nargs="?", type=Path, default=labelled.DEFAULT_FOLDER)
    folder = parser.parse_args().folder
    header = ["constant", "today", "left out", "chosen without it", "its loss then", "its loss under each value"]
    print_table("Leaving one collection out", header, (row for own in CONSTANTS for row in rows_of(folder, *own)))


if __name__ == "__main__":
    main()
