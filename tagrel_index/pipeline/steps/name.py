"""The name step: store the text vector of each new tag's name or description."""

from tagrel_index.evidence import terms
from tagrel_index.evidence.names import scene_vectors
from tagrel_index.pipeline.caches.workbench import Workbench
from tagrel_index.store.database import counters, stored_settings
from tagrel_index.store.inputs import feature_sets
from tagrel_index.store.jobs.job_queue import Batch
from tagrel_index.store.models import name_vectors


def name(bench: Workbench, batch: Batch) -> None:
    with bench.engine.connect() as db:
        stored, language = feature_sets.for_training(db), stored_settings.read(db).language
        tags = name_vectors.missing(db, stored.id, batch.subjects) if stored else []
    features = bench.features(stored) if stored and tags else None
    names, scenes = {}, {}
    if features and features.has_names:
        features.prepare()
        phrases, in_scenes = [tag.phrase for tag in tags], [tag.phrase for tag in tags if tag.with_scene]
        names = dict(zip(phrases, terms.name_vectors(features.embed_names, phrases), strict=True))
        if in_scenes:
            bare = [terms.name_in(phrase) for phrase in in_scenes]
            scenes = dict(zip(in_scenes, scene_vectors(features.embed_names, bare, language), strict=True))
    with batch.result() as db:
        if stored and names:
            name_vectors.write(db, stored.id, names, scenes, language)
            counters.bump(db, "collection")
