"""tagrel beside two plain rivals and cleanlab, on seven collections, each tagged in five ways.

python -m benchmarks.quality [DATA] [--only fashion ...] [--conditions given ...] [--seeds 3]

Finished runs are kept, so it resumes, and after a change to the learner only tagrel is measured again.
"""

import argparse
from pathlib import Path

import numpy as np

from benchmarks import labelled
from benchmarks.baselines import baselines
from benchmarks.measures import BANDS, RECALLS, figures, share
from benchmarks.predictions import answers_of, learn
from benchmarks.runs import MATHS, digest, print_table, remembered
from tagrel_index.learning.recipe import Recipe

CONTENDERS = ("tagrel", "ridge", "regression")
_NEAR = "counts within 1.5 times"
_PROTOCOL = "benchmarks/labelled.py", "benchmarks/measures.py"


def run(folder, name, condition, seed):
    """Each contender's figures."""

    def prepared():
        return labelled.CONDITIONS[condition](labelled.load(folder, name), np.random.default_rng(seed))

    def of_tagrel():
        data = prepared()
        learned = learn(data, Recipe(seed=seed))
        return {"tagrel": figures(data, answers_of(data, learned)) | tagging(data, learned)}

    def of_baselines():
        data = prepared()
        return {who: figures(data, answers) for who, answers in baselines(data, seed).items()}

    label = f"{name}, {condition}, seed {seed}"
    found = remembered(f"{label}: baselines", digest(*_PROTOCOL, "benchmarks/baselines.py"), of_baselines)
    return found | remembered(f"{label}: tagrel", digest(*_PROTOCOL, "benchmarks/predictions.py", *MATHS), of_tagrel)


def tagging(data, learned):
    """tagrel's estimate of how the collection was tagged, as a mean over its fields, and the truth."""
    estimates = {tag.model.profile.field: tag.model.details["tagging"] for tag in learned}.values()
    means = {key: np.mean([estimate[key] for estimate in estimates]) for key in ("written", "wrong", "selective")}
    return means | true_tagging(data)


def true_tagging(data):
    return {"truly written": share(data.given[data.truth]), "truly wrong": share(~data.truth[data.given])}


def report(runs):
    """`runs` has a list over the seeds for each (collection, condition)."""

    def mean(case, who, figure):
        return share([value for seed in runs[case] if not np.isnan(value := seed[who][figure])])

    def side_by_side(title, names):
        def cell(case, figure):
            return ", ".join(f"{mean(case, who, figure):.3f}" for who in CONTENDERS).replace("nan", "-")

        rows = [[*case, *(cell(case, figure) for figure in names)] for case in runs]
        print_table(f"{title}: {', '.join(CONTENDERS)}", ["collection", "tags", *names], rows)

    def at_equal_recall(case, rival):
        """cleanlab's recall and precision on the rival's probabilities, and tagrel's precision at that recall."""
        recall = mean(case, rival, "wrong tags that are suspects")
        own = np.mean([np.interp(recall, RECALLS, seed["tagrel"]["precision by recall"]) for seed in runs[case]])
        return f"{recall:.3f}: {own:.3f}, {mean(case, rival, 'suspects that are wrong'):.3f}"

    def calibration(case):
        bands = [(mean(case, "tagrel", f"said {low}"), mean(case, "tagrel", f"true {low}")) for low, _ in BANDS]
        counts = " to ".join(f"{mean(case, 'tagrel', f'{end} count'):.2f}" for end in ("least", "greatest"))
        worst = np.nanmax([abs(said - true) for said, true in bands])
        return [*case, *(f"{said:.2f}, {true:.2f}" for said, true in bands), worst, counts, mean(case, "tagrel", _NEAR)]

    side_by_side("On the uploads", ["mAP", "F1", "true at 0.95", "wrong tags: AUC"])
    suspects = ["suspects that are wrong", "wrong tags that are suspects", "suspects with a correction"]
    side_by_side("Suspects", [*suspects, "corrections that are right"])
    print_table(
        "At cleanlab's recall on each rival's probabilities: the precision of tagrel's doubts, and of cleanlab's",
        ["collection", "tags", *CONTENDERS[1:]],
        [[*case, *(at_equal_recall(case, rival) for rival in CONTENDERS[1:])] for case in runs],
    )
    print_table(
        "tagrel's mean probability in each band, and the share true; each tag's sum of probabilities over its count",
        ["collection", "tags", *(f"{low} to {high}" for low, high in BANDS), "worst gap", "sum over count", _NEAR],
        map(calibration, runs),
    )
    names = ["written", "truly written", "wrong", "truly wrong", "selective"]
    rows = [
        [*case, *(mean(case, "tagrel", name) for name in names), np.ptp([seed["tagrel"]["mAP"] for seed in seeds])]
        for case, seeds in runs.items()
    ]
    print_table("How tagrel thinks that it was tagged", ["collection", "tags", *names, "range of mAP"], rows)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", nargs="?", type=Path, default=labelled.DEFAULT_FOLDER)
    parser.add_argument("--only", nargs="+", choices=labelled.CASES, default=labelled.CASES)
    parser.add_argument("--conditions", nargs="+", choices=labelled.CONDITIONS, default=list(labelled.CONDITIONS))
    parser.add_argument("--seeds", type=int, default=3)
    arguments = parser.parse_args()
    cases = [(name, condition) for name in arguments.only for condition in arguments.conditions]
    folder = arguments.folder.resolve()
    report({case: [run(folder, *case, seed) for seed in range(arguments.seeds)] for case in cases})


if __name__ == "__main__":
    main()
