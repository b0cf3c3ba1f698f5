"""The quality of the default recipe on MIRFLICKR, from the reference vectors.

Choose parameters with --validate, which trains on two thirds of the collection and tests on its last third. Without it
the whole collection trains and the uploads test.
"""

import argparse
import resource
import time
from copy import copy
from dataclasses import replace

import numpy as np
from scipy import sparse

from benchmarks import mirflickr
from benchmarks.measures import mean_ap
from benchmarks.predictions import annotate
from tagrel_index.annotation.selection import SELECTORS
from tagrel_index.evidence.collection import owner_evidence
from tagrel_index.evidence.names import scene_vectors
from tagrel_index.learning.recipe import PRESETS, SUSPECT_BELOW
from tagrel_index.learning.scorers.calibration import auc, average_precision
from tagrel_index.learning.training import learn_tag
from tagrel_index.scoring.scorer import Scorer

VALIDATE_FROM = 8000


class Bench:
    """The photos to train on and to test on, and one seed's recipe."""

    def __init__(self, folder, validate, scenes):
        self.folder, self.scenes, self.recipe = folder, scenes, PRESETS["guarded"]
        data = mirflickr.load(folder, images=VALIDATE_FROM if validate else None, scenes=scenes)
        self.collection, self.known, self.test = data.collection, data.known, data.uploads
        self.concepts, self.columns = data.concepts, data.columns
        if validate:
            whole = vars(mirflickr.load(folder).known)
            self.test = mirflickr.Photos(**{name: values[VALIDATE_FROM:] for name, values in whole.items()})

    def learn(self, collection=None, **changes):
        return [learn_tag(collection or self.collection, tag, replace(self.recipe, **changes)) for tag in self.columns]

    def score(self, learned):
        return Scorer([tag.model for tag in learned], self.collection.grid).score(self.test.vectors)

    def map(self, collection=None, **changes):
        return mean_ap(self.score(self.learn(collection, **changes)).score, self.test.truth)

    def annotate(self, learned, selector="expected-f"):
        return annotate([tag.model for tag in learned], self.test.vectors, selector)

    def judged(self, asked):
        """The collection with the truth as judgments wherever `asked` (photos, concepts) is set."""
        judgments = sparse.lil_array(self.collection.presence.shape)
        judgments[:, self.columns] = np.where(self.known.truth, 1, -1) * asked
        return replace(self.collection, judgments=judgments.tocsc())


def mean_f1(chosen, truth, axis):
    return (2 * (chosen & truth).sum(axis) / np.maximum(chosen.sum(axis) + truth.sum(axis), 1)).mean()


def concepts(bench):
    """Ranking, wrong owner tags and calibration, on the 18 concepts."""
    learned = bench.learn()
    scores = bench.score(learned)
    figures = {"mAP": mean_ap(scores.score, bench.test.truth)}
    for low, high in (0.1, 0.3), (0.3, 0.5), (0.5, 0.7), (0.8, 1.0):
        inside = (scores.probability >= low) & (scores.probability <= high)
        figures[f"probability {low} to {high}: mean"] = scores.probability[inside].mean()
        figures[f"probability {low} to {high}: share true"] = bench.test.truth[inside].mean()

    own, unseen = [], []
    for number, (concept, tag) in enumerate(zip(bench.concepts, learned, strict=True)):
        carry = np.array([concept in bench.known.tags[row] for row in tag.held_out_rows])
        right = bench.known.truth[tag.held_out_rows[carry], number]
        own.append((tag.held_out_scores[carry], tag.held_out_probabilities[carry], right))
        carry = np.array([concept in tags for tags in bench.test.tags])
        unseen.append((scores.score[carry, number], scores.probability[carry, number], bench.test.truth[carry, number]))
    for name, pairs in ("training photos' tags", own), ("test photos' tags", unseen):
        suspect = np.concatenate([probability < SUSPECT_BELOW for _, probability, _ in pairs])
        wrong = np.concatenate([~right for *_, right in pairs])
        figures |= {
            f"{name}: mAP": np.mean([average_precision(score, right) for score, _, right in pairs]),
            f"{name}: mean AUC": np.mean([auc(score, right) for score, _, right in pairs if not right.all()]),
            f"{name}: suspects that are wrong": wrong[suspect].mean(),
            f"{name}: wrong ones that are suspects": suspect[wrong].mean(),
        }
    return figures


def vocabulary(bench):
    """Every tag is trained; annotations are compared with the test photos' own tags, over the commoner ones."""
    collection, started, models = replace(bench.collection), time.process_time(), {}
    for tag in np.flatnonzero(np.diff(collection.presence.indptr) >= bench.recipe.min_examples):
        models[tag] = learn_tag(collection, tag, bench.recipe).model
    figures = {"tags": len(models), "core-seconds": time.process_time() - started}
    figures["peak memory, GB"] = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    return figures | annotation_figures(bench, models)


def annotation_figures(bench, models):
    collection, tags = bench.collection, np.array(list(models))
    common = np.diff(collection.presence.indptr)[tags] >= len(collection.vectors) / 600  # 20 of 12,000
    written = owner_evidence(bench.test.tags, collection.tags)[:, tags[common]].toarray() > 0
    tagged = written.any(axis=1)
    everything = annotate(list(models.values()), bench.test.vectors)
    top = annotate([models[tag] for tag in tags[common]], bench.test.vectors, "top-k")[tagged]
    chosen, written = everything[tagged][:, common], written[tagged]
    precision = ((chosen & written).sum(0) / np.maximum(chosen.sum(0), 1)).mean()
    recall = ((chosen & written).sum(0) / np.maximum(written.sum(0), 1)).mean()
    scores = Scorer(list(models.values())).score(bench.test.vectors)
    used = written.any(axis=0)
    return {
        "common tags": common.sum(),
        "MF-samples": mean_f1(chosen, written, 1),
        "MF-samples, top 5": mean_f1(top, written, 1),
        "F1 of mean precision and recall": 2 * precision * recall / (precision + recall),
        "mAP against owner tags": mean_ap(scores.score[tagged][:, common][:, used], written[:, used]),
        "precision on the concepts": bench.test.truth[everything[:, np.searchsorted(tags, bench.columns)]].mean(),
        "annotations per photo": everything.sum(axis=1).mean(),
        "pairs per photo with probability 0.1": (scores.probability >= 0.1).sum(axis=1).mean(),
        "share of tags that pass the gate": np.mean([model.visual for model in models.values()]),
    }


def scarce(bench):
    """Few examples, no examples, and names that mean nothing."""
    collection, rng = bench.collection, np.random.default_rng(bench.recipe.seed)
    few = sparse.lil_array(collection.presence.shape)
    for tag in bench.columns:
        few[rng.permutation(collection.presence[:, [tag]].indices)[:5], tag] = 1
    few = replace(collection, evidence={"owner": few.tocsc()})
    by_name = bench.learn(replace(collection, evidence={}))
    chosen = bench.annotate(by_name)

    words = ["".join(rng.choice(list("bcdfgjklqvxz0123456789"), 7)) for _ in bench.columns]
    vectors, scenes = np.zeros_like(collection.names.vectors), np.zeros_like(collection.names.vectors)
    vectors[bench.columns] = mirflickr.embed_names(words)
    scenes[bench.columns] = scene_vectors(mirflickr.embed_names, words)
    nonsense = replace(collection.names, vectors=vectors, scenes=scenes)
    return {
        "5 examples: mAP": bench.map(few),
        "5 examples, no names: mAP": bench.map(few, use_names=False),
        "5 examples, nonsense names: mAP": bench.map(replace(few, names=nonsense)),
        "all examples, no names: mAP": bench.map(use_names=False),
        "all examples, nonsense names: mAP": bench.map(replace(collection, names=nonsense)),
        "names alone: mAP": mean_ap(bench.score(by_name).score, bench.test.truth),
        "names alone: precision": bench.test.truth[chosen].mean(),
        "names alone: recall": chosen[bench.test.truth].mean(),
    }


def judgments(bench):
    """The first 1,000 photos are judged, for all of the concepts or for every second one."""
    figures = {}
    for name, step in ("all judged", 1), ("nine novel", 2):
        asked = np.zeros(bench.known.truth.shape, dtype=bool)
        asked[:1000, ::step] = True
        learned = bench.learn(bench.judged(asked))
        for selector in SELECTORS:
            chosen = bench.annotate(learned, selector)
            figures[f"{name}, {selector}: MF-samples"] = mean_f1(chosen, bench.test.truth, 1)
            figures[f"{name}, {selector}: MF-concepts"] = mean_f1(chosen, bench.test.truth, 0)
    return figures


def ablation(bench):
    """mAP with one part of the recipe changed.

    On the concepts, from the whole collection and from its first 1,500 photos; and on every fifth common tag, against
    the test photos' own tags.
    """
    subset = mirflickr.load(bench.folder, images=1500, scenes=bench.scenes).collection
    written = owner_evidence(bench.test.tags, bench.collection.tags).toarray() > 0
    common = np.diff(bench.collection.presence.indptr) >= len(bench.collection.vectors) / 600
    others = copy(bench)
    others.columns = np.flatnonzero(common & written.any(axis=0))[::5]
    others.test = replace(bench.test, truth=written[:, others.columns])
    published = replace(PRESETS["paper2013"], kernel="linear", seed=bench.recipe.seed, min_examples=2)
    changes = {
        "default": {},
        "no whitening": {"whiten": False},
        "no borrowing": {"borrow": False},
        "no names": {"use_names": False, "min_examples": 2},  # a concept of the subset has only four
        "no hard negatives": {"hard_share": 0},
        "no guard": {"guard": False},
        "all negatives hard, none skipped": {"hard_share": 1, "skip_share": 0},
        "one round": {"rounds": 1},
        "Platt fusion": {"fusion": "platt"},
        "as published, linear": vars(published),
    }
    figures = {}
    for name, own, collection in ("all", bench, None), ("1,500", bench, subset), ("owner tags", others, None):
        collection = collection or bench.collection
        figures |= {f"{name}: {changed}": own.map(collection, **change) for changed, change in changes.items()}
        figures[f"{name}: bare names"] = own.map(replace(collection, names=replace(collection.names, scenes=None)))
    return figures


EXPERIMENTS = {run.__name__: run for run in (concepts, vocabulary, scarce, judgments, ablation)}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", default=mirflickr.DEFAULT_FOLDER)
    parser.add_argument("--only", nargs="+", choices=EXPERIMENTS, default=list(EXPERIMENTS))
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--validate", action="store_true")
    parser.add_argument("--bare-names", action="store_true", help="skip the phrases, which need SigLIP's text tower")
    arguments = parser.parse_args()
    bench = Bench(arguments.folder, arguments.validate, scenes=not arguments.bare_names)
    for name in arguments.only:
        runs = []
        for seed in range(arguments.seeds):
            bench.recipe = replace(bench.recipe, seed=seed)
            runs.append(EXPERIMENTS[name](bench))
        print(f"\n{name}: mean, lowest and highest of {len(runs)} seeds")
        for figure in runs[0]:
            values = [run[figure] for run in runs]
            print(f"  {figure:<56}{np.mean(values):9.3f}{min(values):9.3f}{max(values):9.3f}", flush=True)


if __name__ == "__main__":
    main()
