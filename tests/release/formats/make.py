"""Freeze today's stored format: `python -m tests.release.formats.make`, once for each release with a new revision.

It writes REVISION.dump, a small simulated collection with every kind of stored model, and REVISION.json, what that
collection answered. The folder with_pictures gets the same for the collection of pictures.py. Use the oldest supported
PostgreSQL, whose dumps every later one reads.
"""

import json
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import pytest

from tagrel_index.pipeline.questions.lookup import all_scores
from tagrel_index.store.database.cluster import Cluster, find_programs
from tagrel_index.store.database.schema import REVISIONS, open_database
from tagrel_index.store.review import tokens
from tagrel_index.store.vocabulary import proposed_aliases
from tests.features import tiny_windows
from tests.release.formats import pictures
from tests.service import Service, subject_vector, subjects

QUERIES = [
    "select key, uri, owner from tagrel.images",
    "select image_key, tag, position from tagrel.user_tags",
    "select image_key, query, clicks from tagrel.clicks",
    "select image_key, query, rank, engine from tagrel.search_results",
    "select image_key, tag, relevant from tagrel.judgments",
    "select image_key, md5(array_send(vector)) from tagrel.user_vectors",
    "select image_key, state from tagrel.image_status",
    "select image_key, tag, rank, probability from tagrel.annotations",
    "select image_key, tag, probability from tagrel.suspect_tags",
    "select image_key, probability from tagrel.search('{puppy}', max_rows => 10)",
    "select tag, state, examples, version, description from tagrel.tag_status",
    "select tag, version, state from tagrel.model_versions",
    "select key, item from tagrel.images where item is not null",
    "select image_key, text from tagrel.captions",
    "select image_key, tag, reviewer from tagrel.judgments",
    "select field, origin, tags from tagrel.field_status",
    "select image_key, field, tag, probability from tagrel.field_values",
    "select item, field, tag, probability from tagrel.item_values",
    "select tag, implies, frozen from tagrel.tag_status",
    "select audit_id, state, judged, threshold, pairs, min_precision, field from tagrel.audits",
    "select audit_id, image_key, tag from tagrel.certified",
    "select audit_id, image_key, tag from tagrel.audit_queue",
    "select table_name::text, mode, related_tables::text, images from tagrel.attachment_status",
    "select image_key, deleted, tags, fields from tagrel.changes()",
    "select image_key from tagrel.similar_images('cat/0', max_rows => 5)",
]
ANSWER_AUDITS = """
    insert into tagrel.judgments (image_key, tag, relevant, reviewer)
    select image_key, tag, tag = 'size:' || split_part(image_key, '/', 1), 'Zoë' from tagrel.audit_queue
"""


def answers(service, queries):
    return {query: sorted(map(list, service.sql(query)), key=repr) for query in queries}


def scores(service):
    """Computed afresh from the stored models and vectors."""
    with service.engine.connect() as db:
        return {f"{key} {tag}": values for key, tag, *values in all_scores(service.bench, db, list(service.versions()))}


def fill(service):
    images = subjects(each=12, tagged=8)
    images["boat/11"][1].append("dog")
    rng = np.random.default_rng(0)
    for size in ("small", "large"):
        for number in range(30):
            images[f"{size}/{number}"] = (subject_vector(size, rng), [f"size:{size}"] if number < 22 else [])
    service.add_vectors(images)
    service.sql(
        """
        update tagrel.images set owner = 'Zoë' where key like 'cat/_';
        insert into tagrel.clicks select key, 'sailing boats', id from tagrel.images where key like 'boat/%';
        insert into tagrel.search_results select key, 'boat', id, 'bing' from tagrel.images where key like 'boat/_';
        insert into tagrel.judgments select key, 'cat', key like 'cat/%' from tagrel.images where key ~ '^(cat|tree)/';
        create table photos (id integer, path text, keywords text);
        insert into photos values (1, null, 'cat; Straße');
        select tagrel.attach('photos', 'id', 'path', tags_column => 'keywords'), tagrel.alias_tag('puppy', 'dog'),
            tagrel.block_tag('sailing'), tagrel.add_tag('tree', 'an oak');
        create table albums (photo_id integer, title text);
        insert into albums values (1, 'Ein Boot im Hafen');
        select tagrel.attach_related('photos', 'albums', 'photo_id', 'id', title_column => 'title');
        insert into tagrel.captions select key, 'A large box' from tagrel.images where key like 'large/_';
        update tagrel.images set item = 'one box' where key in ('small/0', 'small/29');
        select tagrel.add_field('size'), tagrel.imply('dog', 'animal')
        """
    )
    service.settle()
    for setting in {"kernel": "intersection"}, {"fusion": "platt"}:
        service.configure(**setting, max_tags=7)
        service.settle()
    service.sql("select tagrel.roll_back('dog', 1), tagrel.roll_back('tree', 2)")
    service.settle()
    with service.engine.begin() as db:
        tokens.issue(db, "Zoë", "admin")
        proposed_aliases.refuse(db, "cat", "boat")
    service.sql("select tagrel.freeze_tag('size:small'), tagrel.start_audit(0.6, field => 'size')")
    service.settle()
    while service.sql(ANSWER_AUDITS):
        service.settle()
    service.sql("select tagrel.start_audit(0.9, tag => 'size:small')")
    service.settle()


def freeze(folder, fill, queries, **settings):
    folder.mkdir(exist_ok=True)
    stem = folder / REVISIONS[-1]
    with tempfile.TemporaryDirectory() as home, Service(Path(home), **settings) as service:
        open_database(service.settings).dispose()
        fill(service)
        flags = ["--format=custom", "--no-owner", "--file", stem.with_suffix(".dump")]
        subprocess.run([find_programs() / "pg_dump", *flags, Cluster(service.home).url], check=True)
        expected = {"answers": answers(service, queries), "scores": scores(service)}
        stem.with_suffix(".json").write_text(json.dumps(expected) + "\n", encoding="utf-8")
    return stem.with_suffix(".dump")


if __name__ == "__main__":
    here = Path(__file__).parent
    freeze(here, fill, QUERIES)
    with pytest.MonkeyPatch.context() as patch:
        freeze(here / "with_pictures", pictures.fill, pictures.QUERIES, features=tiny_windows.install(patch))
