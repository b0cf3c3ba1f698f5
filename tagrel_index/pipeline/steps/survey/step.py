"""The survey step: bring the vocabulary and its evidence up to date, and queue the tags that are due."""

from collections.abc import Collection, Mapping

from sqlalchemy import Connection

from tagrel_index.evidence.fields import name_text
from tagrel_index.evidence.starters import starter_words
from tagrel_index.evidence.terms import phrase_in_place, plain_label
from tagrel_index.learning.recipe import PRESETS
from tagrel_index.pipeline.caches.workbench import Workbench
from tagrel_index.pipeline.steps.survey.evidence_changes import count_changes, images_with_evidence
from tagrel_index.pipeline.steps.survey.keyword_hierarchy import adopt_keyword_steps
from tagrel_index.pipeline.steps.survey.related import relate
from tagrel_index.pipeline.steps.survey.words import Reader, add_words, follow_language, images_for_new_tags
from tagrel_index.settings import CollectionSettings
from tagrel_index.store.database import counters, stored_settings
from tagrel_index.store.database.connection import call, value
from tagrel_index.store.inputs import captions, descriptions, feature_sets, queries
from tagrel_index.store.inputs.feature_sets import StoredSet
from tagrel_index.store.jobs import job_queue
from tagrel_index.store.jobs.job_queue import Batch
from tagrel_index.store.models import name_vectors, trainings
from tagrel_index.store.review import judgments
from tagrel_index.store.search import texts
from tagrel_index.store.vocabulary import evidence, tag_surveys, tags, terms, unsurveyed_images

# The starter vocabulary gives way once the collection has this many words, or examples, of its own.
ENOUGH_WORDS = 15
ENOUGH_EXAMPLES = 1000
# Each rare term of a thesaurus costs the reading of its name, so a small collection gets only as many as it can use.
RARE_TERMS_PER_IMAGE, FEWEST_RARE_TERMS, MOST_RARE_TERMS = 2, 300, 5000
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
            due = trainings.due(db, stored.id, settings.retrain_after_change, size)
            _queue_training(db, stored, _after_the_review(db, due, settings.review_pause_seconds), has_names)
            trainings.settle_rollbacks(db, size, began)
        job_queue.enqueue(db, "release")
        counters.bump(db, "collection")
        counters.write(db, "surveyed_through", descriptions.newest(db))


def gather(db: Connection) -> bool:
    """Turn a chunk of changed images' input rows into evidence. Returns whether more are waiting."""
    follow_language(db, language := stored_settings.read(db).language)
    changed, more = unsurveyed_images.take(db, CHUNK)
    # Read again, since images marked by a change of settings must see that change. A new language has its own survey.
    settings = stored_settings.read(db).model_copy(update={"language": language})
    keys = [image.key for image in changed if image.key is not None]
    _add_new_tags(db, keys, settings)
    image_ids = [image.id for image in changed]
    texts.index(db, image_ids)
    if found_elsewhere := images_for_new_tags(db, language).difference(image_ids):
        unsurveyed_images.mark(db, found_elsewhere)

    described = {image.key: image.id for image in changed if image.described and image.key is not None}
    old = evidence.stored(db, image_ids)
    reader = Reader(db, settings)
    new = evidence.written(db, described.values()) | reader.logs(described) | reader.captions(image_ids, described)
    evidence.replace(db, old, new)
    # An image's own text counts towards its scores.
    reworded = {said.image_id for said in old.keys() ^ new.keys() if said.source == "caption"}
    job_queue.enqueue_scoring(db, reworded.intersection(described.values()))
    tag_surveys.add_counts(db, count_changes(old, new, {image.id for image in changed if image.new_pixels}))
    counters.bump(db, "evidenced", by=images_with_evidence(new) - images_with_evidence(old))
    return any([reader.adopt_caption_words(), reader.weigh_pictures(), more, found_elsewhere])


def _add_new_tags(db: Connection, image_keys: Collection[str], settings: CollectionSettings) -> None:
    """What people wrote on these images, and the words that they were often found by."""
    tags.add_written(db, image_keys)
    language = settings.language
    tag_surveys.add_missing(db, language)
    queries.update(db, image_keys, language)
    if settings.vocabulary == "evidence":
        add_words(db, queries.frequent_new_words(db, image_keys, settings.min_examples, language), language)


def _choose_vocabulary(db: Connection, settings: CollectionSettings, stored: StoredSet | None, has_names: bool) -> None:
    examples = tag_surveys.own_examples(db, settings.min_examples)
    sparse = settings.vocabulary == "evidence" and len(examples) < ENOUGH_WORDS and sum(examples) < ENOUGH_EXAMPLES
    language = settings.language
    needs_starters = sparse and has_names and settings.starter_vocabulary and not terms.exist(db)
    starters = starter_words(language) if needs_starters else {}
    adopt_keyword_steps(db)
    tag_surveys.add_missing(db, language)
    if add_words(db, starters, language) and captions.exist(db):
        job_queue.enqueue(db, "survey")  # to look for them in the captions
    tag_surveys.mark_starters(db, starters, language)
    relate(db, stored)
    call(db, "_spread_restrictions")
    rare_terms = min(max(RARE_TERMS_PER_IMAGE * counters.read(db, "evidenced"), FEWEST_RARE_TERMS), MOST_RARE_TERMS)
    tag_surveys.mark_wanted(db, rare_terms if has_names else 0)
    call(db, "_disown_unfounded_models")
    phrases = {tag: tag.description or _phrase(tag, starters) for tag in tag_surveys.wordings(db)}
    tag_surveys.set_phrases(db, {tag.tag_id: phrase for tag, phrase in phrases.items() if phrase != tag.phrase})


def _phrase(tag: tag_surveys.Wording, starters: Mapping[str, str]) -> str:
    if tag.label is None:
        return name_text(starters.get(tag.spelling, tag.spelling), tag.field)
    return phrase_in_place(name_text(plain_label(tag.label), tag.field), tag.broader)


def _after_the_review(db: Connection, due: list[int], pause: float) -> list[int]:
    """The tags to train now. Those under review wait for a pause in it, so that a burst makes one version."""
    left = pause - judgments.seconds_since_the_last(db)
    waiting = trainings.being_reviewed(db, due) if left > 0 else set()
    if waiting:
        job_queue.survey_later(db, left)
    return [tag for tag in due if tag not in waiting]


def _queue_training(db: Connection, stored: StoredSet, due: list[int], has_names: bool) -> None:
    unnamed = [tag.tag_id for tag in name_vectors.missing(db, stored.id, due)] if has_names else []
    job_queue.enqueue(db, "name", unnamed)
    # A training that is queued already will see this survey's evidence, but may not wait for the name.
    covered = job_queue.queued(db, "train").difference(unnamed)
    job_queue.enqueue(db, "train", [tag for tag in due if tag not in covered])
