"""The annotate step: after a switch, a range's annotations are chosen again, and the scores that ended are deleted.

With the default selector no vector is read, and only what differs is written or noted for the change feed.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sqlalchemy import Connection

from tagrel_index.annotation.owners_word import Answers
from tagrel_index.annotation.selection import LIKELY
from tagrel_index.arrays import Ints
from tagrel_index.pipeline.caches.answers import Block
from tagrel_index.pipeline.caches.scorers import Scored
from tagrel_index.pipeline.caches.workbench import Workbench
from tagrel_index.pipeline.steps.score import storing
from tagrel_index.scoring.scores import Scores
from tagrel_index.store.audits import audit_records
from tagrel_index.store.inputs import descriptions
from tagrel_index.store.inputs.vectors import Ids
from tagrel_index.store.jobs import job_queue
from tagrel_index.store.jobs.job_queue import Batch
from tagrel_index.store.models import releases
from tagrel_index.store.models.releases import Entry, Range
from tagrel_index.store.results import feed, scores

AT_ONCE = 1024  # images


def annotate(bench: Workbench, batch: Batch) -> None:
    storing.for_range(bench, batch, _annotate)


def _annotate(bench: Workbench, db: Connection, span: Range) -> None:
    entries, bounds = bench.entries.current(db), (span.first_image, span.last_image)
    active = [entry for entry in entries if entry.state == "active"]
    ended = [entry for entry in entries if entry.ended_by == span.release_id]
    replaced = [entry for entry in ended if entry.state == "replaced"]
    # The other release may have replaced one of this release's entries since. Its successor then counts.
    tag_ids = {entry.tag_id for entry in entries if entry.release_id == span.release_id and entry.state != "dropped"}
    tag_ids.update(entry.tag_id for entry in replaced)
    switched = replaced + [entry for entry in active if entry.tag_id in tag_ids]
    if span.annotates_all:
        touched = descriptions.between(db, *bounds)
    else:
        touched = scores.images_scored_by(db, [entry.id for entry in switched], *bounds)
    from_stored = releases.chooses_from_stored(db)
    for start in range(0, len(touched), AT_ONCE):
        some = touched[start : start + AT_ONCE]
        if from_stored:
            changed = _choose_from_stored(bench, db, some, active, switched)
        else:
            changed = _choose_afresh(bench, db, some, active)
        feed.note_images(db, some if span.annotates_all else changed)
    job_queue.enqueue(db, "score", scores.delete_between(db, [entry.id for entry in ended], *bounds))


def _choose_afresh(bench: Workbench, db: Connection, image_ids: list[int], active: list[Entry]) -> set[int]:
    """The papers' selectors look at every pair, so the images are scored again."""
    held = storing.hold_or_requeue(db, image_ids)
    scores.forget_unlikely_choices(db, held)
    storing.store_choices(db, held, storing.choose_afresh(db, storing.blocks_of(bench, db, held, active)))
    return held


def _choose_from_stored(
    bench: Workbench, db: Connection, image_ids: list[int], active: list[Entry], switched: list[Entry]
) -> set[int]:
    """Returns the images of which the feed or an audit may have something new to say."""
    pairs = scores.of_images(db, image_ids)
    # Another selector was in force before, if an improbable pair counts as likely.
    if (unlikely := pairs["likely"] & (pairs["probability"] < np.float32(LIKELY))).any():
        scores.forget_unlikely_choices(db, storing.hold_or_requeue(db, set(pairs["image_id"][unlikely].tolist())))
        pairs = scores.of_images(db, image_ids)
    block = _stored_block(bench, db, np.array(image_ids, dtype=np.int64), pairs, active)
    moved = storing.store_choices(db, image_ids, storing.as_choices(block, *storing.chosen_pairs(db, block)))
    changed = {image for image, tags in moved.items() if tags}
    return changed | _with_other_answers(pairs, switched, audit_records.any_standing(db))


def _places(entries: Sequence[Entry], entry_ids: Ints) -> Ints:
    """The place of each id among the entries, or -1."""
    own = np.array([-1, *(entry.id for entry in entries)])
    order = np.argsort(own)
    found = order[np.searchsorted(own, entry_ids, side="right", sorter=order) - 1]
    return np.where(own[found] == entry_ids, found - 1, -1)


def _stored_block(
    bench: Workbench, db: Connection, image_ids: Ids, pairs: NDArray[np.void], active: list[Entry]
) -> Block:
    """All that the default selector needs. A pair that is not stored is under the floor, and counts as 0."""
    with_pairs = set(np.unique(pairs["entry_id"]).tolist())
    entries = [entry for entry in active if entry.id in with_pairs or entry.family]  # a family counts as a whole
    profiles = bench.scorers.profiles(db, entries)
    entries = [entry for entry in entries if entry.model_id in profiles]
    columns = _places(entries, pairs["entry_id"])
    pairs = pairs[columns >= 0]
    places = np.searchsorted(image_ids, pairs["image_id"]), columns[columns >= 0]

    def spread(name: str) -> NDArray[Any]:
        values = np.zeros((len(image_ids), len(entries)), pairs.dtype[name].newbyteorder("="))
        values[places] = pairs[name]
        return values

    answers = Answers(**{name: spread(name) for name in ("probability", "likely", "vouched", "doubted")})
    spoken_of = np.zeros(answers.likely.shape, dtype=bool)
    if any(entry.is_term and entry.family for entry in entries):  # only a thesaurus's headings depend on it
        spoken = scores.spoken_pairs(db, image_ids.tolist(), [entry.id for entry in entries])
        spoken_of[np.searchsorted(image_ids, spoken["image_id"]), spoken["column"]] = True
    unused = answers.probability
    stored = Scores(score=unused, probability=answers.probability, owner_chance=spread("owner_chance"), claim=unused)
    return Block(image_ids, Scored(entries, [profiles[e.model_id] for e in entries], stored, []), answers, spoken_of)


def _with_other_answers(pairs: NDArray[np.void], switched: Sequence[Entry], is_audited: bool) -> set[int]:
    """The images for which the replaced entries and their successors may give different answers.

    Those follow from a pair's three flags and from what kind of tag it is. The probability itself counts only within a
    field, where it picks the rival of a doubted value and the first of two values, and for a standing audit.
    """
    places = _places(switched, pairs["entry_id"])
    flagged = (places >= 0) & (pairs["likely"] | pairs["vouched"] | pairs["doubted"])
    kinds = [(entry.tag_id, entry.visual, entry.field, *entry.ancestors) for entry in switched]
    said: dict[str, set[tuple[int, object]]] = {"replaced": set(), "active": set()}
    valued, changed = set(), set()
    rows = pairs[["image_id", "likely", "vouched", "doubted"]][flagged].tolist()
    for (image, likely, vouched, doubted), place in zip(rows, places[flagged].tolist(), strict=True):
        entry = switched[place]
        said[entry.state].add((image, (kinds[place], likely, vouched, doubted)))
        if is_audited or (entry.field and (doubted or (image, entry.state, entry.field) in valued)):
            changed.add(image)
        valued.add((image, entry.state, entry.field))
    return changed | {image for image, _ in said["replaced"] ^ said["active"]}
