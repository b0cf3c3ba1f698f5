"""One simulated collection that grows through several sizes in the real service, with a database kept for each size.

Its 2,000 tags are learned at the first size and then frozen, so every size is scored by the same models.
"""

import json
import time
from collections import Counter
from contextlib import contextmanager, suppress

import numpy as np
import psutil

from benchmarks.simulated import BLOCK, World, tag_name
from tagrel_index.store.database.connection import autocommit
from tests.service import Service

BLOCKS_PER_FILE = 10
SERVER_SETTINGS = ("shared_buffers = '4GB'", "max_wal_size = '8GB'", "checkpoint_timeout = '30min'")
FREEZE = """
    select tagrel.freeze_tag(tag) from tagrel.tag_status where version is not null;
    select tagrel.block_tag(tag) from tagrel.tag_status where version is null
"""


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
    return service.value("select count(*) from tagrel.images")


def load(service, images):
    """Import through the command line, a file of 40,000 images at a time. Returns the seconds that it took."""
    world, seconds = World(), 0.0
    vectors, tags = service.home / "vectors.npz", service.home / "tags.csv"
    for first in range(count(service) // BLOCK, images // BLOCK, BLOCKS_PER_FILE):
        blocks = [world.block(number) for number in range(first, min(first + BLOCKS_PER_FILE, images // BLOCK))]
        np.savez(vectors, keys=np.hstack([b.keys for b in blocks]), vectors=np.vstack([b.vectors for b in blocks]))
        lines = (f"{b.keys[image]},{tag_name(tag)}\n" for b in blocks for image, tag in b.written.tolist())
        tags.write_text("image,tag\n" + "".join(lines))
        started = time.monotonic()
        service.run("import", "vectors", vectors)
        service.run("import", "tags", tags)
        seconds += time.monotonic() - started
    return seconds


def idle(service):
    return not service.value("select exists (select from tagrel.jobs)")


@contextmanager
def workers(service, count=None):
    settings = {"TAGREL_LOG_FORMAT": "json"} | ({"TAGREL_WORKERS": str(count)} if count else {})
    with service.running("worker", env=settings) as process:
        yield process


def seconds_by_step(process):
    batches = [json.loads(line) for line in process.log.read_text().splitlines() if '"finished"' in line]
    seconds = Counter()
    for batch in batches:
        seconds[batch["kind"]] += batch["seconds"]
    return seconds


def drain(service):
    started, peak = time.monotonic(), 0
    with workers(service) as process:
        while not idle(service):
            with suppress(psutil.Error):
                peak = max([peak, *(child.memory_info().rss for child in psutil.Process(process.pid).children())])
            time.sleep(0.5)
        seconds = time.monotonic() - started
    return {"seconds": seconds, "worker_seconds": seconds_by_step(process), "worker_peak_mb": peak >> 20}


def grow(service, sizes, report):
    """A service for each size. What an earlier run has left in the same home is used again."""
    services = {}
    for images in sizes:
        name = f"images_{images}"
        if not service.sql("select from pg_database where datname = :name", name=name):
            if count(service) < images or not idle(service):
                report(images, "import_seconds", load(service, images))
                report(images, "until_annotated", drain(service))
            if images == sizes[0]:
                service.sql(FREEZE)
            if images == sizes[-1]:
                return services | {images: service}
            service.copy(name)
        url = service.engine.url.set(database=name).render_as_string()
        services[images] = Service(service.home / name, database_url=url)
        services[images].home.mkdir(exist_ok=True)
    return services
