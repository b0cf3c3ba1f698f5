"""A seeded run that streams simulated uploads and tag edits into a real service while it breaks things.

It kills and freezes workers and the dispatcher, stops PostgreSQL, flushes and restarts the broker, repeats messages,
damages the neighbour index and a stored model, and feeds in an image that kills its worker. Afterwards every other
image must be done, no job may be left, and the stored scores must equal a fresh scoring.
"""

import os
import random
import signal
import statistics
import threading
import time
from collections import Counter
from contextlib import contextmanager, suppress

import psutil
from sqlalchemy.exc import DBAPIError

from tagrel_index.store.database.cluster import Cluster
from tagrel_workers.app import TASK, make_app
from tests.service import COLOURS, colour_image, eventually

LEASE_SECONDS = 4
MARK = b"kills its worker"

# Stands in for a decoder that crashes on one image. Python imports it at start-up, in every worker.
POISON = f"""
import os, signal, PIL.Image
_open = PIL.Image.open
def open(source, *arguments, **options):
    if hasattr(source, "getvalue") and {MARK!r} in source.getvalue():
        os.kill(os.getpid(), signal.SIGKILL)
    return _open(source, *arguments, **options)
PIL.Image.open = open
"""


class FaultRun:
    """`service` has a private cluster of its own. `broker` is a server from tests.servers, or None for the database."""

    def __init__(self, service, broker, seed):
        self.service, self.broker, self.seed = service, broker, seed
        self.random = random.Random(seed)
        self.committed = set()
        self.faults = Counter()
        self.recoveries = []
        self.finished = 0.0
        self.kinds = [
            self.kill_mid_scoring,
            self.kill_mid_training,
            self.kill_dispatcher,
            self.freeze_past_lease,
            self.crash_database,
            self.flush_broker,
            *([self.restart_broker] if broker else []),
            self.repeat_messages,
            self.damage_index,
            self.damage_blob,
        ]

    def run(self, uploads, faults=None):
        service = self.service
        service.run("db", "upgrade")
        (service.home / "sitecustomize.py").write_text(POISON)
        environment = {
            "PYTHONPATH": os.pathsep.join(filter(None, [str(service.home), os.environ.get("PYTHONPATH")])),
            "TAGREL_LEASE_SECONDS": str(LEASE_SECONDS),
            "TAGREL_WORKERS": "2",
        }
        plan = []
        while len(plan) < (faults or len(self.kinds)):
            plan += self.random.sample(self.kinds, len(self.kinds))
        for number in range(40):
            self.upload(f"seed/{number}", number, tagged=True)
        with service.running("worker", env=environment) as self.supervisor:
            eventually(lambda: len(service.versions()) == len(COLOURS), 180)
            service.sql("select tagrel.add_image('poison', content => :content)", content=colour_image("red") + MARK)
            stream = threading.Thread(target=self.stream, args=(uploads,), daemon=True)
            stream.start()
            try:
                for number, fault in enumerate(plan):
                    self.finished = (number + 1) / len(plan)
                    fault()
                    self.faults[fault.__name__] += 1
                    self.time_recovery(f"probe/{number}")
            finally:
                self.finished = 1.0
                stream.join(300)
            eventually(lambda: not service.value("select count(*) from tagrel.jobs"), 300)
        self.check(uploads)
        return {
            "uploads": len(self.committed),
            "faults": sum(self.faults.values()),
            "median_recovery_seconds": round(statistics.median(self.recoveries), 1),
            "longest_recovery_seconds": round(max(self.recoveries), 1),
        }

    def check(self, uploads):
        service = self.service
        assert len(self.committed) >= uploads
        states = dict(service.sql("select image_key, state from tagrel.image_status"))
        assert states.keys() == self.committed | {"poison"}
        assert {key for key, state in states.items() if state != "done"} == {"poison"}
        assert service.sql("select image_key, attempts from tagrel.failures") == [("poison", 5)]
        twice = "select from tagrel.selections, unnest(tag_ids) tag group by image_id, tag having count(*) > 1"
        assert service.sql(twice) == []
        assert service.sql("select * from tagrel.suspect_tags") == []
        assert service.stale_annotations() == []
        assert set(service.column("select image_key from tagrel.annotations")) == self.committed
        assert (
            service.sql("select id from tagrel.models join tagrel._active_models on model_id = id where damaged") == []
        )
        assert service.stale_scores() == []

    def persist(self, statement, **parameters):
        def attempt():
            with suppress(DBAPIError):
                return [self.service.sql(statement, **parameters)]

        return eventually(attempt)[0]

    def upload(self, key, number, tagged=False):
        colour = list(COLOURS)[number % len(COLOURS)]
        call = "select tagrel.add_image(:key, content => :content, tags => :tags)"
        self.persist(call, key=key, content=colour_image(colour, number), tags=[colour] if tagged else None)
        self.committed.add(key)

    def stream(self, uploads):
        """Keeps pace with the faults, so that each of them meets uploads and edits in flight."""
        edits = random.Random(self.seed)
        for number in range(uploads):
            eventually(lambda: number < self.finished * uploads, 600)  # noqa: B023
            self.upload(f"upload/{number}", number, tagged=edits.random() < 0.3)
            if number % 5 == 0:
                earlier = edits.randrange(number + 1)
                self.persist("delete from tagrel.user_tags where image_key = :key", key=f"upload/{earlier}")
                if edits.random() < 0.5:  # new pixels, and the tag that fits them
                    self.upload(f"upload/{earlier}", earlier + 1, tagged=True)
            time.sleep(0.02)

    def time_recovery(self, key):
        started = time.monotonic()
        self.upload(key, 0)
        eventually(lambda: self.persist("select from tagrel.annotations where image_key = :key", key=key), 180)
        self.recoveries.append(time.monotonic() - started)

    def children(self, word=""):
        found = []
        for child in psutil.Process(self.supervisor.pid).children():
            with suppress(psutil.Error):
                if any(argument.startswith(word) for argument in child.cmdline()[4:]):
                    found.append(child)
        return found

    @contextmanager
    def caught(self, kind):
        """A worker that is in the middle of a job of this kind: the table that it must write is locked."""
        doing = "select worker from tagrel.worker_status where doing = :kind"
        table, subjects = {"score": ("selections", "images"), "train": ("models", "tags")}[kind]

        def victims():
            return [child for [name] in self.persist(doing, kind=kind) for child in self.children(name)]

        for _ in range(60):
            # The lock is let go now and then, since the job may be waiting for older work that needs the table.
            with self.service.engine.begin() as db:
                db.exec_driver_sql(f"lock table tagrel.{table} in share mode")
                self.persist(f"select tagrel._enqueue(:kind, array[min(id)]) from tagrel.{subjects}", kind=kind)
                for _ in range(40):
                    if found := victims():
                        yield found[0]
                        return
                    time.sleep(0.05)
            time.sleep(0.3)
        raise AssertionError(f"no worker took a {kind} job")

    def kill_mid_scoring(self):
        with self.caught("score") as worker, suppress(psutil.NoSuchProcess):
            worker.kill()

    def kill_mid_training(self):
        with self.caught("train") as worker, suppress(psutil.NoSuchProcess):
            worker.kill()

    def kill_dispatcher(self):
        eventually(lambda: self.children("dispatcher"))[0].kill()

    def freeze_past_lease(self):
        with self.caught("score") as worker, suppress(psutil.NoSuchProcess):
            worker.send_signal(signal.SIGSTOP)
        try:
            self.persist("select tagrel.retrain()")  # so that what it holds goes out of date
            time.sleep(LEASE_SECONDS + 3)
        finally:
            with suppress(psutil.NoSuchProcess):
                worker.send_signal(signal.SIGCONT)

    def crash_database(self):
        cluster = Cluster(self.service.home)
        cluster.stop("immediate")
        time.sleep(1)
        cluster.start()

    def flush_broker(self):
        self.broker.flush() if self.broker else self.persist("delete from tagrel.kombu_message")

    def restart_broker(self):
        self.broker.kill()
        self.broker.start()

    def repeat_messages(self):
        app = make_app(self.service.settings)
        with app.connection_for_write() as connection:
            for lane in ("uploads", "bulk") * 10:
                app.send_task(TASK, queue=f"tagrel.{lane}", connection=connection)

    def damage_index(self):
        for path in self.service.home.glob("neighbours/*/graph.hnsw"):
            path.unlink() if self.random.random() < 0.5 else path.write_bytes(os.urandom(500))
        self.persist("select tagrel.retrain()")

    def damage_blob(self):
        self.persist(
            """
            update tagrel.models set blob = substring(blob for 100)
            where id = (select min(model_id) from tagrel._active_models)
            """
        )
        for worker in self.children("uploads-"):  # one that has the model in memory would never notice
            with suppress(psutil.NoSuchProcess):
                worker.kill()
