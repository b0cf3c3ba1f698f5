"""The speed of the running service, each part beside its baseline in the same run. Times are wall-clock seconds."""

import io
import multiprocessing
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from PIL import Image

from benchmarks.features import CACHE
from benchmarks.review import concept_service
from benchmarks.running import idle, seconds_of, workers
from benchmarks.simulated import World, tag_name
from tagrel_index.features.decoding import decode
from tagrel_index.features.extractor import Places
from tagrel_index.features.extractors.dinov2 import Dinov2
from tagrel_index.features.extractors.siglip import Siglip
from tagrel_index.features.sets import feature_set
from tagrel_index.pipeline.configure import OLDER_FEATURES
from tests.service import Service, eventually

CORES = 2


@contextmanager
def simulated_service():
    with tempfile.TemporaryDirectory() as home, Service(Path(home)) as service:
        service.run("db", "start")
        _import(service, list(World().blocks(12_000)))
        service.run("wait")
        yield service


def _import(service, blocks):
    vectors, tags = service.home / "vectors.npz", service.home / "tags.csv"
    np.savez(vectors, keys=np.hstack([b.keys for b in blocks]), vectors=np.vstack([b.vectors for b in blocks]))
    lines = (f"{b.keys[image]},{tag_name(tag)}\n" for b in blocks for image, tag in b.written.tolist())
    tags.write_text("image,tag\n" + "".join(lines))
    service.run("import", "vectors", vectors)
    service.run("import", "tags", tags)


def stored(folder=None):
    """Storing the results of 12,000 simulated vectors for 2,000 tags, and starting a command on that collection."""
    with simulated_service() as service:
        yield _scores_against_copy(service)
        bare = _starts([sys.executable, "-c", "import sqlalchemy"], service)
        for command in "--help", "status":
            ours = _starts([Path(sys.executable).with_name("tagrel"), command], service)
            yield f"`tagrel {command}`", "importing sqlalchemy", ours, bare, ""


def _starts(command, service):
    def run():
        subprocess.run(command, env=service.environment, stdout=subprocess.DEVNULL, check=True)

    return min(seconds_of(run) for _ in range(9))


def _scores_against_copy(service):
    tables = {table: io.BytesIO() for table in ("scores", "selections")}

    def copy(direction):
        with service.engine.begin() as db:
            for table, rows in tables.items():
                rows.seek(0)
                db.connection.cursor().copy_expert(f"copy tagrel.{table} {direction} (format binary)", rows, 1 << 18)

    def score():
        service.sql("select tagrel._enqueue('score', array(select id from tagrel.images order by id))")
        service.settle()

    def afresh(work, *arguments):
        service.sql("truncate tagrel.scores, tagrel.selections")
        service.sql("checkpoint")
        return seconds_of(work, *arguments)

    afresh(score)  # loads the models
    copy("to stdout")
    ours, theirs = np.min([(afresh(score), afresh(copy, "from stdin")) for _ in range(3)], axis=0)
    rows = service.value("select count(*) from tagrel.scores")
    return "vectors to stored scores and annotations", "a bare COPY of the rows", ours, theirs, f"{rows:,} scores"


def photos(folder):
    """Real workers with `siglip+dinov2`, on the MIRFLICKR collection with its 300 commonest tags."""
    small = sorted((folder / "uploads").iterdir())
    with concept_service(folder, commonest=300) as service, tempfile.TemporaryDirectory() as scratch:
        service.sql("select tagrel.allow_root(unnest(:places))", places=[str(folder), scratch])
        large = [_enlarged(path, Path(scratch)) for path in small[:16]] * 20
        with workers(service, 1):
            _index(service, small[:64])
            one = _index(service, small[:640])
        with workers(service, CORES):
            _index(service, small[:64])
            two = _index(service, small[:640])
            yield "photos to annotations, the shared ones", "a bare loop", two / 640, _bare(small[:640]) / 640, ""
            ours, theirs = _index(service, large) / len(large), _bare(large) / len(large)
            yield "photos to annotations, 12 megapixels", "a bare loop", ours, theirs, "enlarged, with noise"
            yield "describing 640 photos, two workers", "one worker", two, one, ""
            yield from _latencies(service, small[1000:])


def _enlarged(path, folder):
    pixels = np.asarray(Image.open(path).convert("RGB").resize((4000, 3000), Image.Resampling.BICUBIC))
    grain = np.random.default_rng(0).integers(-8, 9, (3000, 4000, 1), dtype=np.int16)
    Image.fromarray((pixels + grain).clip(0, 255).astype(np.uint8)).save(folder / path.name, quality=90)
    return folder / path.name


def _index(service, paths):
    started = time.perf_counter()
    insert = "insert into tagrel.images (key, uri) select gen_random_uuid(), unnest(:paths)"
    service.sql(insert, paths=list(map(str, paths)))
    eventually(lambda: not service.sql("select from tagrel.jobs where kind in ('describe', 'score') limit 1"), 600)
    seconds = time.perf_counter() - started
    eventually(lambda: idle(service), 600)
    assert not service.sql("table tagrel.failures")
    return seconds


def _bare_loop(paths):
    towers = {kind.side: kind(Places(CACHE)).open_graph("image.onnx") for kind in (Siglip, Dinov2)}
    started = time.perf_counter()
    for path in paths:
        with Image.open(path) as image:
            image.draft("RGB", (max(towers),) * 2)
            for side, tower in towers.items():
                pixels = image.convert("RGB").resize((side, side), Image.Resampling.BICUBIC)
                tower.run(None, {"pixels": np.asarray(pixels, np.float32) / 255})
    return time.perf_counter() - started


def _bare(paths):
    with multiprocessing.get_context("spawn").Pool(CORES) as pool:
        return max(pool.map(_bare_loop, [paths[core::CORES] for core in range(CORES)]))


def _latencies(service, paths):
    features, contents = feature_set(OLDER_FEATURES, None, CACHE), (path.read_bytes() for path in paths)
    alone = statistics.median(seconds_of(lambda: features.describe(decode(next(contents)))) for _ in range(20))

    def upload():
        time.sleep(0.3)
        image = service.value("select tagrel.add_image(gen_random_uuid()::text, content => :c)", c=next(contents))
        done = "select from tagrel.image_status where image_id = :image and state = 'done'"
        return seconds_of(eventually, lambda: service.sql(done, image=image), 90, 0.005)

    median = statistics.median(upload() for _ in range(30))
    yield "one upload, idle, median", "its extraction alone", median, alone, f"{median - alone:.2f} s more"
    service.sql("select tagrel.retrain()")
    busy = []
    while service.sql("select from tagrel.jobs where kind in ('train', 'rescore', 'release', 'annotate') limit 1"):
        busy.append(upload())
    work = "one upload during a full retraining, 95th percentile"
    yield work, "its extraction alone", np.percentile(busy, 95), alone, f"{len(busy)} uploads"
