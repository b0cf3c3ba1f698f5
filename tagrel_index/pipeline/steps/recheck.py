"""The recheck step: find the files that were overwritten under their location, and have them described again.

Each job takes a stretch of the images and queues the next. It reads a file only if its stamp has changed, and leaves
the image alone if the bytes are the same. A file that cannot be read is no failure: its image keeps what it has.
"""

import time
from math import ceil

from sqlalchemy import Connection

from tagrel_index.errors import InputError, OutOfReachError, SetupError
from tagrel_index.pipeline import locations
from tagrel_index.pipeline.caches.workbench import Workbench
from tagrel_index.store.database import counters
from tagrel_index.store.database.connection import autocommit, value
from tagrel_index.store.inputs import file_stamps, images
from tagrel_index.store.inputs.file_stamps import Located
from tagrel_index.store.jobs import job_queue
from tagrel_index.store.jobs.job_queue import Batch

IMAGES_AT_ONCE = 2000
SECONDS_AT_ONCE = 5
MOST_REQUESTS = 10_000
"""In one pass. Each takes time and may cost money, so more remote files than this take turns."""


def recheck(bench: Workbench, batch: Batch) -> None:
    [reached] = batch.subjects
    stamps: dict[int, str] = {}
    overwritten: list[int] = []
    silent_servers: set[str] = set()
    with autocommit(bench.engine) as db:
        if reached == 0:
            counters.bump(db, "file_checks")
            counters.write(db, "remote_files", file_stamps.count_remote(db))
        turn, turns = counters.read(db, "file_checks"), max(1, ceil(counters.read(db, "remote_files") / MOST_REQUESTS))
        stretch = file_stamps.after(db, reached, IMAGES_AT_ONCE)
        deadline = time.monotonic() + SECONDS_AT_ONCE
        for image in stretch:
            server = locations.server_of(image.uri)
            if server is None or (server not in silent_servers and image.id % turns == turn % turns):
                if time.monotonic() > deadline:
                    break
                try:
                    _check(db, image, stamps, overwritten)
                except (InputError, SetupError) as error:
                    if server and isinstance(error, OutOfReachError):
                        silent_servers.add(server)
            reached = image.id
    with batch.result() as db:
        held = images.hold(db, stamps.keys()).ours
        file_stamps.write(db, {image: stamp for image, stamp in stamps.items() if image in held})
        job_queue.enqueue(db, "describe", overwritten)
        job_queue.enqueue(db, "recheck", [reached] if stretch else [])
        counters.write(db, "files_checked_at", int(value(db, "select extract(epoch from now())")))


def _check(db: Connection, image: Located, stamps: dict[int, str], overwritten: list[int]) -> None:
    # The stamp is taken first, so that a write during the reading changes it again.
    stamp = locations.stamp(db, image.uri)
    if stamp is not None and stamp == image.stamp:
        return
    if image.has_failed or locations.digest(db, image.uri) != bytes(image.digest or b""):
        overwritten.append(image.id)
    if stamp is not None:
        stamps[image.id] = stamp
