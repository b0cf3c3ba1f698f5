"""Growing a simulated collection cheaply, for the real service to work on.

Images, vectors, sketches, windows, owner tags and their evidence go straight into their tables, with no describe
or survey job. The first models are planted and not trained: each is a ridge fit to what is true of the first images,
set so that an image has about 24 stored scores. Scores, annotations and the change feed all come from real workers.
"""

import multiprocessing
from functools import partial

import numpy as np

from benchmarks.simulated import BLOCK, PLACED_EVERY, tag_name
from tagrel_index.annotation.selection import LIKELY
from tagrel_index.evidence.words import ENGLISH
from tagrel_index.scoring.model import Part, Sigmoid, TagModel, TagProfile
from tagrel_index.scoring.scorer import Scorer
from tagrel_index.scoring.sketches import fit_frame
from tagrel_index.scoring.windows import BITS, unpacked
from tagrel_index.store.database.binary_copy import write_arrays
from tagrel_index.store.database.connection import autocommit, column, connect, run
from tagrel_index.store.inputs import feature_sets, sketches, vectors, windows
from tagrel_index.store.models import model_versions
from tagrel_index.store.vocabulary import tag_surveys

SERVER_SETTINGS = ("shared_buffers = '4GB'", "max_wal_size = '4GB'", "checkpoint_timeout = '30min'")
STORED_SCORES, LIKELY_SCORES, FLOOR = 22, 7, 0.1  # of an image, before its owner's tags
FITTED_BLOCKS = 3


def start_server(service):
    """The private cluster, with the memory that a server for a million images would be given."""
    service.run("db", "start")
    with autocommit(service.engine) as db:
        for setting in SERVER_SETTINGS:
            db.exec_driver_sql(f"alter system set {setting}")
    service.engine.dispose()
    service.run("db", "stop")
    service.run("db", "start")


def count(service):
    return service.value("select coalesce(sum(change), 0)::bigint from tagrel.tallies where feature_set_id is null")


def plant(service, world, with_windows):
    """The feature set, the tags and their models. The tags are frozen, so that every size has the same models."""
    if service.sql("select from tagrel.models limit 1"):
        return
    blocks = [world.block(number) for number in range(FITTED_BLOCKS)]
    with service.engine.begin() as db:
        feature_sets.create(db, "vectors", "vectors", "active")
        set_id = feature_sets.active(db).id
        feature_sets.fix(db, set_id, "width", world.width)
        sketches.fix_frame(db, set_id, fit_frame(blocks[0].vectors))
        add = "insert into tagrel.tags (name, spelling, frozen) select name, name, true from unnest(:names) name"
        tag_ids = column(db, f"{add} returning id", names=[tag_name(number) for number in range(world.tags)])
        tag_surveys.add_missing(db, ENGLISH)
        for tag_id, model in zip(tag_ids, _models(world, blocks, with_windows), strict=True):
            model_versions.add(db, tag_id, set_id, model_versions.Trained(model, 0, [], [], written_odds=10), 0)


def _models(world, blocks, with_windows):
    matrix, subjects = np.vstack([block.vectors for block in blocks]), np.vstack([block.subjects for block in blocks])
    matrix = matrix - matrix.mean(axis=0)
    sums = np.zeros((world.tags, world.width), np.float32)
    for shown in subjects.T:
        np.add.at(sums, shown, matrix)
    covariance = matrix.T @ matrix
    weights = np.linalg.solve(covariance + np.trace(covariance) / world.width * np.eye(world.width), sums.T).T
    weights = (weights / np.sqrt(((weights @ covariance) * weights).sum(axis=1) / len(matrix))[:, None]).astype("f4")
    signs = 2 * unpacked(world.patterns) / np.float32(BITS**0.5)
    parts = [
        (Part(own, 0, None, signs[tag], 0.2) if with_windows and tag % PLACED_EVERY == 0 else Part(own, 0),)
        for tag, own in enumerate(weights)
    ]
    unset = Sigmoid(1, 0)
    scorer = Scorer([TagModel(TagProfile(tag_name(tag)), own, unset, unset) for tag, own in enumerate(parts)])
    later = world.block(FITTED_BLOCKS)  # which the fit has not seen
    scores = scorer.score(later.vectors, windows=world.windows(FITTED_BLOCKS, later.subjects)).score
    floor_odds, likely_odds = (np.log(chance / (1 - chance)) for chance in (FLOOR, LIKELY))
    for tag, own in enumerate(parts):
        shares = np.minimum(world.popularity[tag] * np.array([STORED_SCORES, LIKELY_SCORES]), [0.9, 0.5])
        at_floor, at_likely = np.quantile(scores[:, tag], 1 - shares).tolist()
        slope = float(likely_odds - floor_odds) / max(at_likely - at_floor, 0.1)
        probability = Sigmoid(slope, float(floor_odds) - slope * at_floor)
        chance = Sigmoid(slope, probability.intercept - 1)
        yield TagModel(TagProfile(tag_name(tag)), own, probability, chance, quality=0.9, details={"recipe": "planted"})


def load(service, world, images, with_windows):
    """Add the blocks that are missing, on every core. Each is one transaction, so an interrupted run resumes."""
    lacking = """
        select n from generate_series(0, :blocks - 1) n
        where not exists (select from tagrel.images where id = n * :block + 1)
    """
    missing = service.column(lacking, blocks=images // BLOCK, block=BLOCK)
    cores = multiprocessing.cpu_count()
    with multiprocessing.get_context("spawn").Pool(cores) as pool:
        shares = [missing[core::cores] for core in range(cores)]
        pool.map(partial(_load_blocks, service.settings, world, with_windows), shares, chunksize=1)
    service.sql("select setval(pg_get_serial_sequence('tagrel.images', 'id'), max(id)) from tagrel.images")
    service.sql("""
        update tagrel.tag_surveys set examples = written, owner_tags = written
        from (select tag_id as id, count(*) as written from tagrel.evidence where source = 'owner' group by 1) counted
        where tag_id = id
    """)
    with autocommit(service.engine) as db:
        db.exec_driver_sql("analyze")


def _load_blocks(settings, world, with_windows, numbers):
    engine, names = connect(settings), np.array([tag_name(tag) for tag in range(world.tags)], dtype="S")
    for number in numbers:
        block, ids = world.block(number), np.arange(number * BLOCK + 1, (number + 1) * BLOCK + 1)
        keys, (rows, tags) = np.array(block.keys, dtype="S"), block.written.T
        with engine.begin() as db:
            set_id = feature_sets.active(db).id
            tag_ids = np.array(column(db, "select id from tagrel.tags order by name"), dtype=np.int32)
            run(db, "set local synchronous_commit = off; set local session_replication_role = replica")  # no triggers
            write_arrays(db, "tagrel.images", id=ids, key=keys)
            run(db, "insert into tagrel.tallies (change) values (:count)", count=BLOCK)
            write_arrays(db, "tagrel.descriptions", image_id=ids)
            write_arrays(db, "tagrel.user_tags", image_key=keys[rows], tag=names[tags])
            write_arrays(
                db,
                "tagrel.evidence",
                tag_id=tag_ids[tags],
                source=np.full(len(rows), b"owner"),
                image_id=ids[rows],
                strength=(np.arange(len(rows)) - np.searchsorted(rows, rows) + 1).astype(np.float32),
            )
            if with_windows:
                windows.write(db, set_id, dict(zip(ids.tolist(), world.windows(number, block.subjects), strict=True)))
            run(db, "set local session_replication_role = origin")  # vectors are counted and stamped by triggers
            vectors.write(db, set_id, dict(zip(ids.tolist(), block.vectors, strict=True)))
    engine.dispose()


def release_every_model(service):
    """Unless that is under way already, as after an interruption."""
    service.sql("""
        update tagrel.entries set suspect_below = null
        where not exists (select from tagrel.releases where state <> 'done');
        select tagrel._enqueue('release')
    """)
