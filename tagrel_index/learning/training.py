"""Learning one tag: an opinion from each source, fused into one model and calibrated on held-out scores."""

from dataclasses import asdict, dataclass

import numpy as np

from tagrel_index.arrays import Floats, Ints, Mask
from tagrel_index.errors import TagrelError
from tagrel_index.evidence.collection import Collection, Names
from tagrel_index.evidence.semantic import Context, Lexicon
from tagrel_index.learning import calibration
from tagrel_index.learning.calibration import Calibration, auc, f_threshold, platt
from tagrel_index.learning.correction import correction
from tagrel_index.learning.fusion import coordinate_ascent, evidence_weights, merge
from tagrel_index.learning.opinions import Opinion, cosines, ensemble_opinion, name_opinions
from tagrel_index.learning.recipe import Recipe
from tagrel_index.learning.study import Study
from tagrel_index.scoring.model import TagModel, TagProfile

MIN_JUDGED = 5
"""Of each verdict, before judgments set a tag's fusion weights and threshold."""

# Owners tag what is prominent, as the bare name finds it, so their evidence undervalues the phrases.
_TRUST = {"name": 0.95, "scene": 1.1}


class NotLearnable(TagrelError):
    """The tag cannot have a model yet. The message says why."""


@dataclass
class Learned:
    """A model, with the rows that explain it.

    The held-out arrays cover every image that carries the tag or is judged, and a sample of the others. Each image's
    score comes from ensembles that were trained without it.
    """

    model: TagModel
    positives: Ints
    hard_negatives: Ints
    held_out_rows: Ints
    held_out_labels: Mask
    held_out_scores: Floats
    held_out_probabilities: Floats
    negatives: Ints
    """Every row that the model was trained against. Its own scores of them are too low."""
    negative_probabilities: Floats
    """Their held-out probabilities."""


def learn_tag(collection: Collection, tag: int, recipe: Recipe) -> Learned:
    """Learn the tag in column `tag`. The same collection, recipe and name give the same model."""
    study = Study(collection, tag, recipe)
    names = _usable_names(study)
    opinions = {
        source: ensemble_opinion(study, examples)
        for source in study.positives
        if (examples := study.examples(source)).trainable
    }
    opinions, positive = _believed(study, opinions)
    logits = None
    if names:
        named = name_opinions(study, names)
        opinions |= named
        if study.scarce:
            logits = names.logit_scale * cosines(study, names.vectors[tag])[0] + names.logit_bias
            if _contradicted(named["name"].held_out, logits, positive):
                logits = None

    held_out = np.array([opinion.held_out for opinion in opinions.values()])
    squashes = None
    if recipe.fusion == "platt" and logits is None:
        balanced = np.where(positive, (~positive).sum() / positive.sum(), 1)
        squashes = [platt(scores, positive, balanced) for scores in held_out]
        held_out = np.array([squash(scores) for squash, scores in zip(squashes, held_out, strict=True)])
    weights = _weigh(study, list(opinions), held_out, positive if logits is None else None)
    scores = weights @ held_out

    parts = merge([opinion.part for opinion in opinions.values()], weights, squashes, collection.grid)

    def calibrated(scores: Floats) -> Calibration:
        if logits is None:
            return calibration.from_evidence(scores, positive, study.weights(positive), recipe.gate)
        words = 1 if "scene" in opinions else collection.derived(_bare_words)  # only wanted tags are given phrases
        return calibration.from_name(scores[study.sampled], logits[study.sampled], words)

    fit = calibrated(scores)
    if recipe.correct and len(study.judged):
        part, added = correction(study, scores, fit.probability)
        parts = (*parts, part) if squashes else merge([*parts, part], np.ones(2), None, collection.grid)
        scores = scores + added
        if (corrected := calibrated(scores)).visual:  # parting from the owners' tags is no reason to fail the gate
            fit = corrected
    fit = calibration.with_judgments(fit, scores[study.places(study.judged)], study.verdicts)

    shares = dict(zip(opinions, weights.tolist(), strict=True))
    if "scene" in shares:
        shares["name"] += shares.pop("scene")
    model = TagModel(
        _profile(study, fit, scores),
        parts,
        fit.probability,
        fit.owner_chance,
        fit.quality,
        shares,
        {
            "recipe": asdict(recipe),
            "examples": study.count,
            "positives": {source: len(rows) for source, rows in study.positives.items()},
            "judgments": len(study.judged),
        },
    )
    return _explain(study, model, opinions, scores)


def _usable_names(study: Study) -> Names | None:
    """The names, if this tag has one to learn from. Raises NotLearnable when it has too little of everything."""
    names = study.collection.names
    if not (names and study.recipe.use_names and names.vectors[study.tag].any()):
        names = None
    if study.scarce and not names:
        needed = max(study.recipe.min_examples, 1)
        raise NotLearnable(f"it has {study.count} example{'s' * (study.count != 1)}, and needs {needed}")
    if not study.scarce and not len(study.pool):
        raise NotLearnable("every image has it, so there is nothing to tell them from")
    return names


def _bare_words(collection: Collection) -> int:
    """How many tags have a name and no evidence."""
    named = collection.names.vectors.any(axis=1) if collection.names else False
    return int((named & (np.diff(collection.presence.indptr) == 0)).sum())


def _believed(study: Study, opinions: dict[str, Opinion]) -> tuple[dict[str, Opinion], Mask]:
    """The opinions and their examples, less any source that predicts its own evidence under half as well as another."""
    lifts = {}
    for source in opinions.keys() & study.given.keys():
        own = study.mask(study.given[source])[study.rows]
        lifts[source] = 0 if own.all() else auc(opinions[source].held_out, own) - 0.5
    noise = {source for source, lift in lifts.items() if lift < max(lifts.values()) / 2 > 0}
    examples = study.mask(*(rows for source, rows in study.given.items() if source not in noise))
    kept = {source: opinion for source, opinion in opinions.items() if source not in noise}
    return kept, study.with_judgments(examples)[study.rows]


def _contradicted(standard: Floats, logits: Floats, positive: Mask) -> bool:
    """Whether a few examples show that the name means something else here, as the name of a pet or a product does."""
    if not 2 <= positive.sum() < len(positive):
        return False
    return bool(standard[positive].mean() < 1.5 and logits[positive].mean() < calibration.NAME_BOUNDARY)


def _weigh(study: Study, sources: list[str], held_out: Floats, positive: Mask | None) -> Floats:
    """Fusion weights. Without enough positives to weigh by, the name, which comes last, leads."""
    weights: Floats
    if positive is None:
        weights = np.array([float(source != "name") for source in sources[:-1]] + [3.0])
        weights /= weights.sum()
    else:
        weights = evidence_weights(held_out, positive, np.array([_TRUST.get(source, 1) for source in sources]))
    if not _well_judged(study):
        return weights
    judged = held_out[:, study.places(study.judged)]
    if not study.recipe.guard:
        return coordinate_ascent(judged, study.verdicts)
    # A search on a few judgments overfits them, so it takes over as they grow in number.
    trust = float(study.verdicts.sum() / (study.verdicts.sum() + 50))
    return trust * coordinate_ascent(judged, study.verdicts, weights) + (1 - trust) * weights


def _well_judged(study: Study) -> bool:
    return bool(min(study.verdicts.sum(), (~study.verdicts).sum()) >= MIN_JUDGED)


def _profile(study: Study, fit: Calibration, scores: Floats) -> TagProfile:
    collection, tags = study.collection, study.collection.tags
    judged = fit.probability(scores[study.places(study.judged)])
    return TagProfile(
        tags[study.tag],
        visual=fit.visual,
        name_only=not study.count,
        threshold=f_threshold(judged, study.verdicts) if _well_judged(study) else None,
        related={tags[tag]: round(fcs, 3) for tag, fcs in collection.derived(Context).nearest(study.tag, 50).items()},
        synonyms=tuple(tags[tag] for tag in collection.derived(Lexicon).synonyms(study.tag)),
    )


def _explain(study: Study, model: TagModel, opinions: dict[str, Opinion], scores: Floats) -> Learned:
    best_first = study.rows[np.argsort(-scores)]
    positives = study.mask(*study.positives.values()) | study.accepted
    negatives = study.mask(*(opinion.negatives for opinion in opinions.values()))
    others = study.mask(study.rng.permutation(study.collection.sample)[:500])
    kept = (study.carrying | study.is_judged | others)[study.rows]
    labels = study.labelled[study.rows[kept]]
    probabilities = model.probability(scores[kept])
    if labels.any():
        probabilities[labels] = calibration.for_examples(model.probability, scores[kept][labels])
    return Learned(
        model,
        best_first[positives[best_first]],
        best_first[negatives[best_first]][:36],
        study.rows[kept],
        labels,
        scores[kept].astype(np.float32),
        probabilities.astype(np.float32),
        np.flatnonzero(negatives),
        model.probability(scores[study.places(np.flatnonzero(negatives))]).astype(np.float32),
    )
