"""Learning one tag, and reporting what explains its model."""

from dataclasses import asdict, dataclass

import numpy as np

from tagrel_index.arrays import Floats, Ints, Mask
from tagrel_index.errors import TagrelError
from tagrel_index.evidence.collection import Collection, Names
from tagrel_index.evidence.semantic import Context, Lexicon
from tagrel_index.learning.calibration import f_threshold
from tagrel_index.learning.field_values import corrections, fit_value
from tagrel_index.learning.fit import Fit
from tagrel_index.learning.free_tags import fit_free_tag
from tagrel_index.learning.own_text import text_shifts
from tagrel_index.learning.recipe import Recipe
from tagrel_index.learning.study import MIN_JUDGED as MIN_JUDGED
from tagrel_index.learning.study import Study
from tagrel_index.scoring.model import TagModel, TagProfile, logistic

_RELATED_TAGS = 50
_HELD_OUT_SAMPLE = 500  # images whose held-out scores are kept, besides those that carry the tag or are judged
_HARD_NEGATIVES_KEPT = 36


class NotLearnable(TagrelError):
    """The tag cannot have a model yet. The message says why."""


@dataclass
class Learned:
    """A model, with the rows that explain it.

    The held-out arrays cover every image that carries the tag or is judged, and a sample of the others. Each image's
    score comes from models that were trained without it.
    """

    model: TagModel
    positives: Ints
    hard_negatives: Ints
    held_out_rows: Ints
    held_out_labels: Mask
    held_out_scores: Floats
    held_out_probabilities: Floats
    """For an image that carries the tag, that fact is counted as evidence. Below `SUSPECT_BELOW`, the tag is suspect.
    """
    negatives: Ints
    """The rows whose scores by the model are too low, because it was trained against them."""
    negative_probabilities: Floats
    """Their held-out probabilities."""
    held_out_corrections: Ints
    """Where an image carries a field's value, the column of another value that it probably has. Otherwise -1."""
    held_out_odds: Floats
    """The log-odds from the picture alone. For a field's value, they are its odds against its rivals and no value."""


def learn_tag(collection: Collection, tag: int, recipe: Recipe) -> Learned:
    """Learn the tag in column `tag`. The same collection, recipe and name give the same model."""
    study = Study(collection, tag, recipe)
    names = _usable_names(study)
    fit = fit_value(study, study.contest) if study.contest else fit_free_tag(study, names)
    details = {
        "recipe": asdict(recipe),
        "examples": study.count,
        "positives": {source: len(rows) for source, rows in study.positives.items()},
        "judgments": len(study.judged),
        "tagging": {key: getattr(study.tagging, key) for key in ("written", "wrong", "selective")},
    }
    calibration = fit.calibration
    model = TagModel(
        _profile(study, fit),
        fit.parts,
        calibration.probability,
        calibration.owner_chance,
        calibration.quality,
        fit.source_weights,
        details,
    )
    return _explain(study, fit, model)


def _usable_names(study: Study) -> Names | None:
    """The names, if this tag has one to learn from. Raises NotLearnable when it has too little of everything."""
    names = study.collection.names
    if not (names and study.recipe.use_names and names.vectors[study.tag].any()):
        names = None
    if study.count < study.needed and not names:
        raise NotLearnable(f"it has {study.count} example{'s' * (study.count != 1)}, and needs {study.needed}")
    if study.count >= study.needed and study.labelled[study.pool].all():
        raise NotLearnable("every image has it, so there is nothing to tell them from")
    return names


def _profile(study: Study, fit: Fit) -> TagProfile:
    collection, tags = study.collection, study.collection.tags
    has_threshold = study.well_judged and not study.contest
    judged = logistic(fit.odds[study.places(study.judged)])
    return TagProfile(
        tags[study.tag],
        visual=fit.calibration.visual,
        name_only=not study.count,
        threshold=f_threshold(judged, study.verdicts) if has_threshold else None,
        related={
            tags[tag]: round(fcs, 3)
            for tag, fcs in collection.derived(Context).nearest(study.tag, _RELATED_TAGS).items()
        },
        synonyms=tuple(tags[tag] for tag in collection.derived(Lexicon).synonyms(study.tag)),
        thorough=study.thorough,
        field=study.field,
        rivals=len(study.contest.values) - 1 if study.contest else 0,
        ancestors=tuple(tags[tag] for tag in collection.families.above(study.tag) if tag != study.tag),
        text_shifts=text_shifts(study, fit),
    )


def _explain(study: Study, fit: Fit, model: TagModel) -> Learned:
    best_first = study.rows[np.argsort(-fit.odds)]
    positives = study.mask(*study.positives.values()) | study.accepted
    others = study.mask(study.rng.permutation(study.collection.sample)[:_HELD_OUT_SAMPLE])
    kept = (study.carrying | study.is_judged | others)[study.rows]
    rows = study.rows[kept]
    labels = study.labelled[rows]
    suggested = np.full(len(rows), -1)
    if study.contest:
        suggested[study.carrying[rows]] = corrections(study.contest, study.tag, rows[study.carrying[rows]])
    return Learned(
        model,
        positives=best_first[positives[best_first]],
        hard_negatives=best_first[study.mask(fit.negatives)[best_first]][:_HARD_NEGATIVES_KEPT],
        held_out_rows=rows,
        held_out_labels=labels,
        held_out_scores=fit.scores[kept].astype(np.float32),
        held_out_probabilities=np.where(labels, fit.when_written[kept], logistic(fit.odds[kept])).astype(np.float32),
        negatives=fit.understated,
        negative_probabilities=logistic(fit.odds[study.places(fit.understated)]).astype(np.float32),
        held_out_corrections=suggested,
        held_out_odds=fit.odds[kept].astype(np.float32),
    )
