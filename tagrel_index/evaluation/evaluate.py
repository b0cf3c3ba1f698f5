"""The live models against ground truth, and on request the baselines and both papers' experiments."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import product
from typing import Any, Literal

import numpy as np

from tagrel_index.annotation.selection import select
from tagrel_index.arrays import Floats, Ints, Mask
from tagrel_index.errors import InputError
from tagrel_index.evaluation import curves, metrics
from tagrel_index.evaluation.baselines import FROM_PIXELS, FROM_TAGS
from tagrel_index.evaluation.metrics import estimate, mean_of_defined
from tagrel_index.evaluation.retraining import ensemble_scores, relearn, with_development_set
from tagrel_index.evaluation.trial import Progress, Trial, best_of_parts
from tagrel_index.learning import recipe as recipes
from tagrel_index.scoring.scores import Scores

Row = dict[str, Any]

RANKING = ("map", "map_tagged", "map_untagged")
KERNELS: tuple[Literal["linear", "intersection"], ...] = ("linear", "intersection")
FUSIONS: tuple[Literal["raw", "platt"], ...] = ("raw", "platt")
PUBLISHED_SELECTORS = ("adaptive-1", "adaptive-2", "adaptive-3", "top-k")


def evaluate(trial: Trial, baselines: bool = False, ablation: bool = False, progress: Progress | None = None) -> Row:
    """Measure the trial, as JSON-ready data that docs/evaluation.md describes. Nothing in the trial is changed.

    `baselines` adds the methods of the 2013 paper's Table 3, and `ablation` its Table 2 and the 2014 paper's runs.
    """
    if not (trial.truth == 1).any():
        raise InputError("The truth has no true pair of a known image and a learned tag, so nothing can be measured.")
    progress = progress or (lambda *_: None)
    truth, tagged = trial.pooled_truth, trial.pooled(trial.tagged)
    draws = metrics.resample(len(truth))
    chosen = as_mask(
        select(_of_wholes(trial.scores, trial.places), trial.profiles, **trial.selection), len(trial.concepts)
    )
    precisions = _precisions(trial, trial.scores.score, draws)
    overall = {name: mean_of_defined(values) for name, values in precisions.items()}
    annotation = _annotation(trial, chosen, trial.scores.probability, draws)
    estimates = {name: estimate(values) for name, values in (overall | annotation).items()}
    f1 = metrics.concept_f1(chosen, truth, draws)

    result: Row = {name: found and found["value"] for name, found in estimates.items()}
    result |= {
        "intervals": {name: found and [found["low"], found["high"]] for name, found in estimates.items()},
        "images": len(truth),
        "tags_per_image": float(chosen.sum(axis=1).mean()),
        "warnings": _warnings(trial),
        "tags": [
            {
                "tag": concept,
                "true": int((truth[:, number] == 1).sum()),
                "tagged": int(tagged[:, number].sum()),
                **{name[1:]: estimate(values[:, number]) for name, values in precisions.items()},
                "f1": estimate(f1[:, number]),
            }
            for number, concept in enumerate(trial.concepts)
        ],
        "precision_recall": {"live models": curves.precision_recall(trial.pooled(trial.scores.score), truth)},
        "calibration": curves.calibration(trial.pooled(trial.scores.probability), truth),
    }
    if baselines:
        result["baselines"] = _baselines(trial, overall, draws, result["precision_recall"], progress)
    if ablation:
        result["ablation"] = ablation_2013(trial, progress)
        judged, lent = with_development_set(trial)
        result["runs"] = runs_2014(judged, progress)
        if lent.any():
            result["warnings"].append(
                f"No concept has judgments, so the 2014 runs take the truth of {lent.sum():,} images as judgments "
                "for every second concept, and are measured on the other images."
            )
    return result


def _warnings(trial: Trial) -> list[str]:
    warnings = list(trial.notes)
    if trial.judged_overlap:
        warnings.append(
            f"{trial.judged_overlap:,} pairs of the truth are also judgments that the models were trained on, "
            "so the live models' figures are too good. Evaluate on other images."
        )
    if not (trial.truth == 0).any():
        warnings.append("The truth has no false pair, so every ranking is perfect and no annotation can be wrong.")
    return warnings


def _of_wholes(scores: Scores, places: Ints) -> Scores:
    return Scores(*(best_of_parts(values, places) for values in vars(scores).values()))


def as_mask(selected: Sequence[Ints], concepts: int) -> Mask:
    chosen = np.zeros((len(selected), concepts), dtype=bool)
    for image, columns in enumerate(selected):
        chosen[image, columns] = True
    return chosen


def _precisions(trial: Trial, scores: Floats, draws: Floats, names: Sequence[str] = RANKING) -> dict[str, Floats]:
    scores, tagged = trial.pooled(scores), trial.pooled(trial.tagged)
    counted = {"map": np.ones_like(tagged), "map_tagged": tagged, "map_untagged": ~tagged}
    return {
        name: metrics.concept_average_precisions(scores, np.where(counted[name], trial.pooled_truth, -1), draws)
        for name in names
    }


def _ranking(trial: Trial, scores: Floats, draws: Floats, names: Sequence[str] = RANKING) -> dict[str, Floats]:
    return {name: mean_of_defined(values) for name, values in _precisions(trial, scores, draws, names).items()}


def _annotation(trial: Trial, chosen: Mask, probabilities: Floats, draws: Floats) -> dict[str, Floats]:
    probabilities, truth = trial.pooled(probabilities), trial.pooled_truth
    return {
        "mf_samples": metrics.mf_samples(chosen, truth, draws),
        "mf_concepts": mean_of_defined(metrics.concept_f1(chosen, truth, draws)),
        "map_samples": metrics.map_samples(probabilities, truth, draws),
    }


def _compared(values: dict[str, Floats], reference: dict[str, Floats]) -> Row:
    row: Row = {name: estimate(values[name]) if name in values else None for name in reference}
    row["gain"] = {name: estimate(values[name] - reference[name]) for name in values}
    return row


def _baselines(trial: Trial, live: dict[str, Floats], draws: Floats, plots: Row, progress: Progress) -> list[Row]:
    """Gains are over the live models."""
    rows = [{"method": "chance"} | _compared(_ranking(trial, np.zeros(trial.truth.shape), draws), live)]
    methods = FROM_TAGS | FROM_PIXELS if trial.tagged.any() else FROM_PIXELS
    for done, (name, method) in enumerate(methods.items()):
        progress(f"Baseline: {name}", done, len(methods))
        scores = method(trial)
        measured = _ranking(trial, scores, draws, ["map_tagged"] if name in FROM_TAGS else RANKING)
        rows.append({"method": name} | _compared(measured, live))
        if name in FROM_PIXELS:
            plots[name] = curves.precision_recall(trial.pooled(scores), trial.pooled_truth)
    return [*rows, {"method": "live models"} | _compared(live, live)]


def ablation_2013(trial: Trial, progress: Progress) -> list[Row]:
    """Table 2 of Li and Snoek (2013). Gains are over random positives and random negatives, with the same kernel."""
    draws = metrics.resample(len(trial.pooled_truth))
    rows: list[Row] = []
    plain: dict[str, dict[str, Floats]] = {}
    for kernel, negatives, positives in product(KERNELS, (False, True), (False, True)):
        progress("2013 ablation", len(rows), 8)
        recipe = replace(recipes.ablation(positives, negatives, kernel), seed=trial.recipe.seed)
        measured = _ranking(trial, ensemble_scores(trial, recipe), draws)
        choices = {"kernel": kernel, "relevant_positives": positives, "relevant_negatives": negatives}
        rows.append(choices | _compared(measured, plain.setdefault(kernel, measured)))
    return rows


def runs_2014(trial: Trial, progress: Progress, base: recipes.Recipe = recipes.PRESETS["paper2014"]) -> list[Row]:
    """Table 2 of Li et al. (2014). Gains are over top 5, with the same fusion."""
    draws = metrics.resample(len(trial.pooled_truth))
    rows: list[Row] = []
    for fusion in FUSIONS:
        progress("2014 runs", len(rows), 8)
        recipe = replace(base, fusion=fusion, seed=trial.recipe.seed)
        probabilities = np.zeros(trial.truth.shape)
        chosen = {selector: np.zeros(trial.pooled_truth.shape, dtype=bool) for selector in PUBLISHED_SELECTORS}
        for split in trial.splits:
            scores, profiles = relearn(split, trial.columns, recipe)
            probabilities[split.tested] = scores.probability
            # The paper has no gate and no limit on an image's tags.
            profiles = [replace(p, visual=bool(scores.probability[:, n].any())) for n, p in enumerate(profiles)]
            tested, scores = np.unique(trial.places[split.tested]), _of_wholes(scores, trial.places[split.tested])
            for selector, mask in chosen.items():
                mask[tested] = as_mask(select(scores, profiles, selector, max_tags=len(profiles)), len(profiles))
        measured = {selector: _annotation(trial, mask, probabilities, draws) for selector, mask in chosen.items()}
        for selector, values in measured.items():
            choices = {"run": len(rows) + 1, "fusion": fusion, "selector": selector}
            size = {"tags_per_image": float(chosen[selector].sum(axis=1).mean())}
            rows.append(choices | size | _compared(values, measured["top-k"]))
    return rows
