"""Loading and ranking a simulated click log of two sizes: the time beside a bare COPY, and the peak memory.

python -m benchmarks.clicks
"""

import io
import os
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np
import psutil

from tagrel_index.store.database.connection import autocommit
from tests.service import Service, eventually, subjects

WORDS = ("dog", "cat", "boat", "tree")
IMAGES = 500


def write_log(path, rows):
    random = np.random.default_rng(0)
    drawn = zip(random.choice(WORDS, rows), random.integers(IMAGES, size=rows), random.zipf(1.5, rows), strict=True)
    with path.open("w") as file:
        file.write("image,query,clicks\n")
        file.writelines(f"{word}/{image},{tail % 5000} {word}s,1\n" for word, image, tail in drawn)


def measure(rows):
    with tempfile.TemporaryDirectory() as folder, Service(Path(folder)) as service:
        service.run("db", "start")
        service.add_vectors(subjects(WORDS, each=IMAGES, tagged=0))
        service.settle()
        log = Path(folder, "clicks.csv")
        write_log(log, rows)
        with service.engine.connect() as db:  # rolled back
            started = time.monotonic()
            copy = "copy tagrel.clicks from stdin (format csv, header)"
            db.connection.cursor().copy_expert(copy, io.StringIO(log.read_text()))
            bare = time.monotonic() - started

        started = time.monotonic()
        importing, peak = service.popen("import", "clicks", log, stderr=subprocess.DEVNULL), 0
        while os.waitid(os.P_PID, importing.pid, os.WEXITED | os.WNOHANG | os.WNOWAIT) is None:
            peak = max(peak, psutil.Process(importing.pid).memory_info().rss)
            time.sleep(0.05)
        assert importing.wait() == 0
        loading = time.monotonic() - started

        with service.running("worker", env={"TAGREL_WORKERS": "1"}) as worker:
            ranking = 0

            def ranked():
                nonlocal ranking
                ranking = max([ranking, *(child.memory_info().rss for child in psutil.Process(worker.pid).children())])
                return service.value("select count(*) from tagrel.evidence")

            eventually(ranked, 600)
        print(
            f"{rows:>9,} rows: import {loading:.1f} s ({loading / bare:.1f} x a bare COPY) in {peak >> 20} MB; "
            f"ranked by a worker of {ranking >> 20} MB"
        )


def survey_seconds(queries):
    """A first log of this many distinct queries, after the planner has seen the tables empty."""
    with tempfile.TemporaryDirectory() as folder, Service(Path(folder)) as service:
        service.run("db", "start")
        service.add_vectors(subjects(WORDS, each=IMAGES, tagged=20))
        service.settle()
        with autocommit(service.engine) as db:
            db.exec_driver_sql("alter system set autovacuum = off")
            db.exec_driver_sql("select pg_reload_conf()")
            db.exec_driver_sql("vacuum analyze")
        service.sql(
            """
            insert into tagrel.clicks select word || '/' || n / 4 % :images, word || ' model' || n
            from generate_series(1, :queries) n, lateral (select (:words)[1 + n % 4] as word) chosen
            """,
            words=list(WORDS),
            images=IMAGES,
            queries=queries,
        )
        started = time.monotonic()
        while service.sql("select from tagrel.jobs where kind = 'survey'"):
            service.step()
        return time.monotonic() - started


if __name__ == "__main__":
    fewer, more = survey_seconds(10_000), survey_seconds(30_000)
    print(f"surveying 10,000 distinct queries: {fewer:.1f} s; 30,000: {more:.1f} s ({more / fewer:.1f} times)")
    for size in (100_000, 1_000_000):
        measure(size)
