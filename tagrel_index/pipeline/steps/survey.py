"""The survey step: bring the vocabulary and its evidence up to date, and queue the tags that are due."""

from collections.abc import Collection, Iterator, Mapping
from importlib.resources import files
from itertools import groupby
from typing import Any

import numpy as np
from sqlalchemy import Connection

from tagrel_index.evidence.fields import name_text
from tagrel_index.evidence.queries import click_relevance, search_relevance
from tagrel_index.learning.recipe import PRESETS
from tagrel_index.pipeline.caches.workbench import Workbench
from tagrel_index.pipeline.steps.evidence_changes import count_changes, images_with_evidence
from tagrel_index.pipeline.steps.keyword_hierarchy import adopt_keyword_steps
from tagrel_index.pipeline.steps.relating import relate
from tagrel_index.settings import CollectionSettings
from tagrel_index.store import (
    counters,
    descriptions,
    evidence,
    feature_sets,
    jobs,
    name_vectors,
    queries,
    stored_settings,
    tag_surveys,
    tags,
    trainings,
    unsurveyed_images,
)
from tagrel_index.store.database import value
from tagrel_index.store.evidence import Evidence, Statement
from tagrel_index.store.feature_sets import StoredSet
from tagrel_index.store.jobs import Batch

# The starter vocabulary gives way once the collection has this many words, or examples, of its own.
ENOUGH_WORDS = 15
ENOUGH_EXAMPLES = 1000
CHUNK = 10_000  # changed images in one transaction


def survey(bench: Workbench, batch: Batch) -> None:
    with bench.engine.connect() as db:
        began = value(db, "select clock_timestamp()")
    more = True
    while more:
        with batch.transaction(locking="tags") as db:
            more = gather(db)
    with batch.result(locking="tags") as db:
        settings, stored = stored_settings.read(db), feature_sets.for_training(db)
        features = bench.features(stored) if stored else None
        has_names = features is not None and features.has_names and PRESETS[settings.preset].use_names
        _choose_vocabulary(db, settings, stored, has_names)
        if stored and stored.width:
            size = trainings.size(db, stored.id)
            _queue_training(db, stored, trainings.due(db, stored.id, settings.retrain_after_change, size), has_names)
            trainings.settle_rollbacks(db, size, began)
        jobs.enqueue(db, "release")
        counters.bump(db, "collection")
        counters.write(db, "surveyed_through", descriptions.newest(db))


def gather(db: Connection) -> bool:
    """Turn a chunk of changed images' input rows into evidence. Returns whether more are waiting."""
    changed, more = unsurveyed_images.take(db, CHUNK)
    settings = stored_settings.read(db)  # read second: images marked by a change of settings must see that change
    keys = [image.key for image in changed if image.key is not None]
    _add_new_tags(db, keys, settings)
    image_ids = [image.id for image in changed]
    if found_elsewhere := queries.found_by_new_tags(db).difference(image_ids):
        unsurveyed_images.mark(db, found_elsewhere)

    described = {image.key: image.id for image in changed if image.described and image.key is not None}
    old = evidence.stored(db, image_ids)
    new = evidence.written(db, described.values()) | _from_logs(db, described, settings)
    evidence.replace(db, old, new)
    tag_surveys.add_counts(db, count_changes(old, new, {image.id for image in changed if image.new_pixels}))
    counters.bump(db, "evidenced", by=images_with_evidence(new) - images_with_evidence(old))
    return more or bool(found_elsewhere)


def _add_new_tags(db: Connection, image_keys: Collection[str], settings: CollectionSettings) -> None:
    """What people wrote on these images, and the words that they were often found by."""
    tags.add_written(db, image_keys)
    tag_surveys.add_missing(db)
    queries.update(db, image_keys)
    if settings.vocabulary == "evidence":
        _add_words(db, queries.frequent_new_words(db, image_keys, settings.min_examples))


def _add_words(db: Connection, words: Collection[str]) -> None:
    if unknown := tag_surveys.unknown_words(db, words):
        tags.add_words(db, unknown)
        tag_surveys.add_missing(db)


def _from_logs(db: Connection, image_ids: Mapping[str, int], settings: CollectionSettings) -> Evidence:
    """What the click and search logs say of these images, which are given by key."""
    exact = PRESETS[settings.preset].exact_search
    found: Evidence = {}
    for source in ("click", "search"):
        for (tag_id, name), own in groupby(queries.candidates(db, source, image_ids), key=lambda row: row[:2]):
            log: Iterator[Any] = (candidate.row for candidate in own)
            if source == "click":
                relevance = click_relevance(log, name)
            else:
                relevance = search_relevance(log, name, settings.engine_weights, settings.default_engine_weight, exact)
            for key, exactly in relevance.items():
                statement, strength = Statement(tag_id, source, image_ids[key]), float(np.float32(exactly))  # as stored
                # A query can match a tag and its alias, and must count once.
                if strength > found.get(statement, 0):
                    found[statement] = strength
    return found


def _choose_vocabulary(db: Connection, settings: CollectionSettings, stored: StoredSet | None, has_names: bool) -> None:
    examples = tag_surveys.own_examples(db, settings.min_examples)
    sparse = settings.vocabulary == "evidence" and len(examples) < ENOUGH_WORDS and sum(examples) < ENOUGH_EXAMPLES
    starters = _starter_words() if sparse and has_names and settings.starter_vocabulary else []
    adopt_keyword_steps(db)
    tag_surveys.add_missing(db)
    _add_words(db, starters)
    tag_surveys.mark_starters(db, starters)
    relate(db, stored)
    tag_surveys.mark_wanted(db)
    phrases = {tag: tag.description or name_text(tag.spelling, tag.field) for tag in tag_surveys.wordings(db)}
    tag_surveys.set_phrases(db, {tag.tag_id: phrase for tag, phrase in phrases.items() if phrase != tag.phrase})


def _queue_training(db: Connection, stored: StoredSet, due: list[int], has_names: bool) -> None:
    unnamed = [tag.tag_id for tag in name_vectors.missing(db, stored.id, due)] if has_names else []
    jobs.enqueue(db, "name", unnamed)
    # A training that is queued already will see this survey's evidence, but may not wait for the name.
    covered = jobs.queued(db, "train").difference(unnamed)
    jobs.enqueue(db, "train", [tag for tag in due if tag not in covered])


def _starter_words() -> list[str]:
    return files("tagrel_index").joinpath("starter_tags.txt").read_text(encoding="utf-8").splitlines()
