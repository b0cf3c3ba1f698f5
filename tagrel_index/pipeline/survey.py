"""The survey step: bring the vocabulary and its evidence up to date, and queue the tags that are due."""

import time
from collections.abc import Iterator
from importlib.resources import files
from itertools import groupby
from typing import Any

from sqlalchemy import Connection

from tagrel_index.evidence.queries import click_relevance, search_relevance
from tagrel_index.learning.recipe import PRESETS
from tagrel_index.pipeline.workbench import Workbench
from tagrel_index.settings import CollectionSettings
from tagrel_index.store import evidence, feature_sets, jobs, stored_settings, vocabulary
from tagrel_index.store.database import lock, value
from tagrel_index.store.jobs import Batch

# The starter vocabulary gives way once the collection has this many words, or examples, of its own.
ENOUGH_WORDS = 15
ENOUGH_EXAMPLES = 1000


def survey(bench: Workbench, batch: Batch) -> None:
    started = time.monotonic()
    with batch.result() as db:
        lock(db, "tags")
        settings, stored = stored_settings.read(db), feature_sets.target(db)
        features = bench.features(stored) if stored else None
        has_names = features is not None and features.has_names and PRESETS[settings.preset].use_names
        from_evidence = settings.vocabulary == "evidence"
        newest = value(db, "select coalesce(max(image_id), 0) from tagrel.descriptions")

        vocabulary.add_written_tags(db)
        evidence.split_queries(db)
        if from_evidence:
            vocabulary.add_words(db, vocabulary.frequent_query_words(db, settings.min_examples))
        evidence.synchronise(db, _evidence_from_logs(db, settings))
        vocabulary.count_evidence(db)
        words, examples = vocabulary.own_words(db, settings.min_examples)
        sparse = from_evidence and words < ENOUGH_WORDS and examples < ENOUGH_EXAMPLES
        vocabulary.mark_starters(db, _starter_words() if sparse and has_names and settings.starter_vocabulary else [])
        vocabulary.mark_wanted(db, settings.min_examples if from_evidence else None)

        due = vocabulary.due(db, settings.retrain_after_change, vocabulary.size(db))
        if stored and has_names:
            jobs.enqueue(db, "name", [tag.id for tag in feature_sets.unnamed(db, stored.id, due)])
        jobs.enqueue(db, "train", due)
        jobs.enqueue(db, "release")
        stored_settings.bump(db, "surveys")
        stored_settings.set_counter(db, "surveyed_through", newest)
        # Its cost grows with the evidence, so under a stream of edits it takes a third of one worker at most.
        jobs.rest(db, "survey", 2 * (time.monotonic() - started))


def _evidence_from_logs(db: Connection, settings: CollectionSettings) -> Iterator[tuple[int, str, int, float]]:
    exact = PRESETS[settings.preset].exact_search
    for source in ("click", "search"):
        for (tag_id, tag), rows in groupby(evidence.candidate_rows(db, source), key=lambda row: row[:2]):
            log: Iterator[Any] = (row[2:] for row in rows)
            if source == "click":
                relevance = click_relevance(log, tag)
            else:
                relevance = search_relevance(log, tag, settings.engine_weights, settings.default_engine_weight, exact)
            yield from ((tag_id, source, image_id, strength) for image_id, strength in relevance.items())


def _starter_words() -> list[str]:
    return files("tagrel_index").joinpath("starter_tags.txt").read_text(encoding="utf-8").splitlines()
