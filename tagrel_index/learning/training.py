"""Learning one tag: an opinion from each source, fused into one model and calibrated on held-out scores."""

from dataclasses import asdict, dataclass

import numpy as np

from tagrel_index.annotation.selection import f_threshold
from tagrel_index.errors import TagrelError
from tagrel_index.evidence.collection import Collection
from tagrel_index.evidence.semantic import Context, Lexicon
from tagrel_index.learning.arrays import Floats, Ints, Mask
from tagrel_index.learning.calibration import auc, fit_sigmoid, platt
from tagrel_index.learning.fusion import coordinate_ascent, evidence_weights
from tagrel_index.learning.grid import SEGMENTS, Grid
from tagrel_index.learning.model import Part, Sigmoid, TagModel, TagProfile, logistic
from tagrel_index.learning.opinions import Opinion, ensemble_opinion, linear_scores, name_opinion
from tagrel_index.learning.recipe import Recipe
from tagrel_index.learning.study import Study

__all__ = ["Learned", "NotLearnable", "learn_tag"]

NT, RI = 1.1, 0.6
MIN_JUDGED = 5
"""Of each verdict, before judgments set a tag's fusion weights and threshold."""


class NotLearnable(TagrelError):
    """The tag cannot have a model yet. The message says why."""


@dataclass
class Learned:
    """A model, with the rows that explain it.

    The held-out arrays cover every image that is a positive, carries the tag or is judged, and a sample of the others.
    Each image's score comes from ensembles that were trained without it.
    """

    model: TagModel
    positives: Ints
    hard_negatives: Ints
    held_out_rows: Ints
    held_out_labels: Mask
    held_out_scores: Floats
    held_out_probabilities: Floats


def learn_tag(collection: Collection, tag: int, recipe: Recipe) -> Learned:
    """Learn the tag in column `tag`. The same collection, recipe and name give the same model."""
    study = Study(collection, tag, recipe)
    count = int(study.labelled.sum())
    scarce = count < max(recipe.min_examples, 1)
    names = collection.names if recipe.use_names else None
    if names and not names.vectors[tag].any():
        names = None
    if scarce and not names:
        raise NotLearnable(f"it has {count} example{'s' * (count != 1)}, and needs {max(recipe.min_examples, 1)}")
    if not scarce and (study.labelled[study.rows].all() or not (len(study.pool) or not study.verdicts.all())):
        raise NotLearnable("every image has it, so there is nothing to tell them from")

    positives = study.positives or ({"judgment": study.rows[:0]} if count else {})
    examples = {source: study.examples(source) for source in positives}
    opinions = {source: ensemble_opinion(study, chosen) for source, chosen in examples.items() if chosen.trainable}
    positive = _believed(study, opinions)
    if names:
        opinions["name"] = name_opinion(study, names)
    held_out = np.array([opinion.held_out for opinion in opinions.values()])
    row_weights = study.weights(positive)

    squashes = None
    if recipe.fusion == "platt" and not scarce:
        squashes = [platt(scores, positive, np.where(positive, 1 / positive.mean(), 1.0)) for scores in held_out]
        held_out = np.array([squash(scores) for squash, scores in zip(squashes, held_out, strict=True)])
    judged = np.searchsorted(study.rows, study.judged)
    well_judged = min(study.verdicts.sum(), (~study.verdicts).sum()) >= MIN_JUDGED
    if scarce:
        weights = np.array([2.0 if source == "name" else 1.0 for source in opinions])
        weights /= weights.sum()
    else:
        weights = evidence_weights(held_out, positive, np.array([NT if s == "name" else 1 for s in opinions]), RI)
    if well_judged:
        trust = study.verdicts.sum() / (study.verdicts.sum() + 50) if recipe.guard else 1
        ascended = coordinate_ascent(held_out[:, judged], study.verdicts, weights if recipe.guard else None)
        weights = trust * ascended + (1 - trust) * weights
    scores = weights @ held_out

    quality = None
    if scarce and names:
        cosines = linear_scores(study, names.vectors[tag])
        soft = logistic((names.logit_scale * cosines + names.logit_bias + 7) / 1.5)
        probability = fit_sigmoid(scores, soft, study.sampled.astype(float))
        owner_chance = Sigmoid(probability.slope, probability.intercept - 2)
    else:
        quality = auc(scores, positive)
        owner_chance = platt(scores, positive, row_weights)
        chance = owner_chance(scores)
        rate = chance[positive].mean() if quality >= recipe.gate else 1
        probability = fit_sigmoid(scores, np.minimum(chance / rate, 1), study.sampled.astype(float))
    if len(judged):
        probability = fit_sigmoid(scores[judged], study.verdicts.astype(float), prior=probability, strength=(2, 0.5))

    name = collection.tags[tag]
    profile = TagProfile(
        name,
        visual=quality is None or quality >= recipe.gate,
        name_only=not count,
        threshold=f_threshold(probability(scores[judged]), study.verdicts) if well_judged else None,
        related={collection.tags[t]: round(s, 3) for t, s in collection.derived(Context).nearest(tag, 50).items()},
        synonyms=tuple(collection.tags[other] for other in collection.derived(Lexicon).synonyms(tag)),
    )
    trained_on = study.mask(*positives.values()) | study.accepted
    model = TagModel(
        profile,
        _fuse([opinion.part for opinion in opinions.values()], weights, squashes, collection.grid),
        probability,
        owner_chance,
        quality,
        dict(zip(opinions, weights.tolist(), strict=True)),
        {
            "recipe": asdict(recipe),
            "seed": recipe.seed,
            "examples": count,
            "positives": {source: len(rows) for source, rows in positives.items()},
            "judgments": len(judged),
        },
    )
    negatives = np.unique(np.concatenate([opinion.negatives for opinion in opinions.values()]))
    hardest = negatives[np.argsort(-scores[np.searchsorted(study.rows, negatives)])[:36]]
    others = study.mask(study.rng.permutation(collection.sample)[:500])
    kept = (study.carrying | study.is_judged | trained_on | others)[study.rows]
    best_first = study.rows[np.argsort(-scores)]
    return Learned(
        model,
        best_first[trained_on[best_first]],
        hardest,
        study.rows[kept],
        (study.labelled | trained_on)[study.rows[kept]],
        scores[kept].astype(np.float32),
        probability(scores[kept]).astype(np.float32),
    )


def _believed(study: Study, opinions: dict[str, Opinion]) -> Mask:
    """The examples, over the study's rows, less those of a source that cannot predict its own held-out evidence."""
    sources = [source for source in opinions if source in study.given]
    if len(sources) < 2:
        return study.labelled[study.rows]
    own = {source: study.mask(study.given[source])[study.rows] for source in sources}
    lift = {source: 0 if own[source].all() else auc(opinions[source].held_out, own[source]) - 0.5 for source in sources}
    believed = [
        study.given[source]
        for source in sources
        if lift[source] >= min(0.5 * max(lift.values()), *[max(lift.values())])
    ]
    return study.with_judgments(study.mask(*believed))[study.rows]


def _fuse(parts: list[Part], weights: Floats, squashes: list[Sigmoid] | None, grid: Grid | None) -> tuple[Part, ...]:
    if squashes:
        return tuple(
            Part(slope * part.values, slope * part.bias + intercept, weight)
            for part, weight, (slope, intercept) in zip(parts, weights.tolist(), squashes, strict=True)
            if weight
        )
    if grid and any(part.values.ndim == 2 for part in parts):
        parts = [part if part.values.ndim == 2 else _as_table(part, grid) for part in parts]
    values = np.tensordot(weights.astype(np.float32), [part.values for part in parts], axes=1)
    return (Part(values.astype(np.float32), float(weights @ [part.bias for part in parts])),)


def _as_table(part: Part, grid: Grid) -> Part:
    table = np.outer(part.values * grid.step, np.arange(SEGMENTS + 1, dtype=np.float32))
    return Part(table, part.bias + float(part.values @ grid.low))
