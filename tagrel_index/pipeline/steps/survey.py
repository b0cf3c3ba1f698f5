"""The survey step: bring the vocabulary and its evidence up to date, and queue the tags that are due."""

from collections.abc import Iterator
from importlib.resources import files
from itertools import groupby
from typing import Any

from sqlalchemy import Connection

from tagrel_index.evidence.queries import click_relevance, search_relevance
from tagrel_index.learning.recipe import PRESETS
from tagrel_index.pipeline.caches.workbench import Workbench
from tagrel_index.settings import CollectionSettings
from tagrel_index.store import evidence, feature_sets, images, jobs, query_logs, stored_settings, vocabulary
from tagrel_index.store.database import lock
from tagrel_index.store.jobs import Batch

# The starter vocabulary gives way once the collection has this many words, or examples, of its own.
ENOUGH_WORDS = 15
ENOUGH_EXAMPLES = 1000
CHUNK = 50_000  # changed images in one transaction


def survey(bench: Workbench, batch: Batch) -> None:
    more = True
    while more:
        with batch.transaction() as db:
            more = _gather(db)
    with batch.result() as db:
        lock(db, "tags")
        settings, stored = stored_settings.read(db), feature_sets.target(db)
        features = bench.features(stored) if stored else None
        has_names = features is not None and features.has_names and PRESETS[settings.preset].use_names
        from_evidence = settings.vocabulary == "evidence"

        vocabulary.mark_surveyed(db)
        words, examples = vocabulary.own_words(db, settings.min_examples)
        sparse = from_evidence and words < ENOUGH_WORDS and examples < ENOUGH_EXAMPLES
        vocabulary.mark_starters(db, _starter_words() if sparse and has_names and settings.starter_vocabulary else [])
        vocabulary.mark_wanted(db, settings.min_examples if from_evidence else None)

        due = vocabulary.due(db, settings.retrain_after_change, vocabulary.size(db))
        unnamed = [tag.id for tag in feature_sets.unnamed(db, stored.id, due)] if stored and has_names else []
        jobs.enqueue(db, "name", unnamed)
        # A training that is queued already will see this survey's evidence, but may not wait for the name.
        covered = jobs.queued(db, "train").difference(unnamed)
        jobs.enqueue(db, "train", [tag for tag in due if tag not in covered])
        jobs.enqueue(db, "release")
        stored_settings.bump(db, "collection")
        stored_settings.set_counter(db, "surveyed_through", images.newest_described(db))


def _gather(db: Connection) -> bool:
    """Turn a chunk of changed images' input rows into evidence. Returns whether more are waiting."""
    lock(db, "tags")
    more = evidence.take_unsurveyed(db, CHUNK)
    settings = stored_settings.read(db)  # read second: images marked by a change of settings must see that change
    vocabulary.add_written_tags(db)
    query_logs.split_queries(db)
    if settings.vocabulary == "evidence":
        vocabulary.add_words(db, query_logs.frequent_new_words(db, settings.min_examples))
    found = query_logs.seek_new_tags(db)
    evidence.synchronise(db, _evidence_from_logs(db, settings))
    return more or found > 0


def _evidence_from_logs(db: Connection, settings: CollectionSettings) -> Iterator[tuple[int, str, int, float]]:
    exact = PRESETS[settings.preset].exact_search
    for source in ("click", "search"):
        for (tag_id, tag), rows in groupby(query_logs.candidate_rows(db, source), key=lambda row: row[:2]):
            log: Iterator[Any] = (row[2:] for row in rows)
            if source == "click":
                relevance = click_relevance(log, tag)
            else:
                relevance = search_relevance(log, tag, settings.engine_weights, settings.default_engine_weight, exact)
            yield from ((tag_id, source, image_id, strength) for image_id, strength in relevance.items())


def _starter_words() -> list[str]:
    return files("tagrel_index").joinpath("starter_tags.txt").read_text(encoding="utf-8").splitlines()
