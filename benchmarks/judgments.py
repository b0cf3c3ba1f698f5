"""Whether judgments help, and do no harm when some are wrong, on four collections. Answers come from the truth.

python -m benchmarks.judgments [DATA] [--only fashion ...] [--seeds 1]

Every tag gets its answers at once. A tag's finds are the unjudged images, uploads included, with a probability of 0.5.
Finished runs are kept, so it resumes.
"""

import argparse
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path

import numpy as np
from scipy import sparse

from benchmarks import labelled
from benchmarks.measures import mean_ap
from benchmarks.runs import MATHS, digest, print_table, remembered
from tagrel_index.learning.noise.tagging_estimate import estimate_tagging
from tagrel_index.learning.recipe import Recipe
from tagrel_index.learning.training import learn_tag
from tagrel_index.scoring.scorer import Scorer

ROUNDS = (25, 50, 100, 200)
FLOOR = 0.1


class Reviewed:
    """A collection whose models are learned again with given verdicts: (images, tags) of +1, -1 and 0."""

    def __init__(self, data, seed):
        self.data, self.seed, self.images = data, seed, len(data.truth)
        self.truth = np.vstack([data.truth, data.uploads_truth])
        self.nothing = np.zeros(data.truth.shape)

    @cached_property
    def collection(self):
        """As in the service, the estimate of how the free tags were written is made once."""
        collection = replace(self.data.collection)
        return collection if self.data.fields else replace(collection, tagging=estimate_tagging(collection))

    @cached_property
    def before(self):
        return self.scores(self.nothing)

    def scores(self, verdicts):
        """Of the collection's images, and then the uploads."""
        judgments = sparse.lil_array(self.collection.presence.shape)
        judgments[:, self.data.columns] = verdicts
        judged = replace(self.collection, judgments=judgments.tocsc())
        models = [learn_tag(judged, tag, Recipe(seed=self.seed)).model for tag in self.data.columns]
        return Scorer(models).score(np.vstack([judged.vectors, self.data.uploads]))

    def finds(self, verdicts):
        """(images, tags) before the verdicts and after."""
        unjudged = np.vstack([verdicts == 0, np.ones(self.data.uploads_truth.shape, dtype=bool)])
        return ((scores.probability >= 0.5) & unjudged for scores in (self.before, self.scores(verdicts)))

    def queue(self, scores, verdicts, place):
        """The rows of the service's Uncertain queue: the tenths of the stored probabilities take turns."""
        probability = scores.probability[: self.images, place]
        rows = np.flatnonzero(((probability >= FLOOR) | self.given[:, place]) & (verdicts[:, place] == 0))
        rows = rows[np.argsort(probability[rows])]
        tenths = np.minimum(probability[rows] * 10, 9).astype(int)
        turns = (np.arange(len(rows)) - np.searchsorted(tenths, tenths) + 1) / ((tenths + 0.2) * (9.8 - tenths))
        return rows[np.lexsort((np.abs(probability[rows] - 0.5), turns))]

    @cached_property
    def given(self):
        return self.data.given

    def map(self, scores):
        return mean_ap(scores.score[self.images :], self.data.uploads_truth)


def mistaken(reviewed, rng, from_queue):
    """Two wrong yeses for each tag: on any images without its subject, or on the first such in its queue."""
    verdicts = reviewed.nothing.copy()
    for place, true in enumerate(reviewed.data.truth.T):
        rows = reviewed.queue(reviewed.before, verdicts, place) if from_queue else rng.permutation(len(true))
        verdicts[rows[~true[rows]][:2], place] = 1
    before, after = reviewed.finds(verdicts)
    sizeable = before.sum(axis=0) >= 20  # in a smaller tag two images are over a tenth
    growth = after.sum(axis=0)[sizeable] / before.sum(axis=0)[sizeable]
    return {
        "least growth": growth.min(),
        "greatest growth": growth.max(),
        "share of tags within 10%": (np.abs(growth - 1) <= 0.1).mean(),
        "precision before": reviewed.truth[before].mean(),
        "precision after": reviewed.truth[after].mean(),
    }


def surest(reviewed, rng):
    """Ten right yeses for each tag, on the best-scoring images that show it and do not carry it."""
    verdicts, missing = reviewed.nothing.copy(), reviewed.data.truth & ~reviewed.given
    for place, scores in enumerate(reviewed.before.score[: reviewed.images].T):
        rows = np.argsort(-scores)
        verdicts[rows[missing[rows, place] & (reviewed.before.probability[rows, place] >= 0.5)][:10], place] = 1
    before, after = ((finds & reviewed.truth).sum(axis=0) for finds in reviewed.finds(verdicts))
    kept = after[before >= 20] / before[before >= 20]
    return {
        "least kept": kept.min(),
        "share of tags that keep 95%": (kept >= 0.95).mean(),
        "kept in all": after.sum() / before.sum(),
    }


def answered(reviewed, rng, wrong):
    """Each tag's queue is answered in rounds, with the given share of the answers wrong."""
    verdicts, scores = reviewed.nothing.copy(), reviewed.before
    answers = np.where(reviewed.data.truth ^ (rng.random(verdicts.shape) < wrong), 1, -1)
    figures = {"mAP before": reviewed.map(scores)}
    for done, count in zip((0, *ROUNDS), ROUNDS, strict=False):
        for place in range(verdicts.shape[1]):
            rows = reviewed.queue(scores, verdicts, place)[: count - done]
            verdicts[rows, place] = answers[rows, place]
        scores = reviewed.scores(verdicts)
        if count in (50, 200):
            figures[f"gain from {count}"] = reviewed.map(scores) - figures["mAP before"]
    return figures | {"answers a tag": np.count_nonzero(verdicts) / verdicts.shape[1]}


EXPERIMENTS = {
    "Two mistaken yeses, on any images": partial(mistaken, from_queue=False),
    "Two mistaken yeses, in the queue": partial(mistaken, from_queue=True),
    "Ten right yeses on the surest finds: the true finds": surest,
    "Answers to the queue": partial(answered, wrong=0),
    "Answers to the queue, a tenth of them wrong": partial(answered, wrong=0.1),
}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", nargs="?", type=Path, default=labelled.DEFAULT_FOLDER)
    parser.add_argument("--only", nargs="+", choices=labelled.NAMES, default=labelled.NAMES)
    parser.add_argument("--seeds", type=int, default=1)
    arguments = parser.parse_args()
    folder = arguments.folder.resolve()
    key = str(folder), digest("benchmarks/judgments.py", "benchmarks/labelled.py", *MATHS)
    runs = {(title, name): [] for title in EXPERIMENTS for name in arguments.only}
    for name in arguments.only:
        for seed in range(arguments.seeds):
            reviewed = Reviewed(labelled.load(folder, name), seed)
            for title, experiment in EXPERIMENTS.items():
                measure = partial(experiment, reviewed, np.random.default_rng(seed))
                runs[title, name].append(remembered(f"{name}, seed {seed}: {title}", key, measure))
    for title in EXPERIMENTS:
        figures = list(runs[title, arguments.only[0]][0])
        rows = [
            [name, *(np.mean([run[figure] for run in runs[title, name]]) for figure in figures)]
            for name in arguments.only
        ]
        print_table(title, ["collection", *figures], rows)


if __name__ == "__main__":
    main()
