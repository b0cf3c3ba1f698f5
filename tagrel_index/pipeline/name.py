"""The name step: store the text vector of each new tag's name or description."""

from tagrel_index.pipeline.workbench import Workbench
from tagrel_index.store import feature_sets, stored_settings
from tagrel_index.store.jobs import Batch


def name(bench: Workbench, batch: Batch) -> None:
    with bench.engine.connect() as db:
        stored = feature_sets.target(db)
        phrases = sorted(set(feature_sets.unnamed(db, stored.id, batch.subjects).values())) if stored else []
    features = bench.features(stored) if stored and phrases else None
    vectors = None
    if features and features.has_names:
        features.prepare()
        vectors = features.embed_names(phrases)
    with batch.result() as db:
        if stored and vectors is not None:
            feature_sets.write_names(db, stored.id, phrases, vectors)
            stored_settings.bump(db, "names")
