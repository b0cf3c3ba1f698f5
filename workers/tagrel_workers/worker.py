"""One worker process: a Celery consumer that runs batches, and a heartbeat that keeps their lease."""

import logging
import os
import threading
import time
import warnings

from celery import signals
from celery.exceptions import CPendingDeprecationWarning, SecurityWarning
from celery.worker import state

from tagrel_index.pipeline.caches.workbench import Workbench
from tagrel_index.pipeline.steps.describe.describers import warm_up
from tagrel_index.pipeline.steps.runner import run_next
from tagrel_index.settings import Settings
from tagrel_index.store.database import counters
from tagrel_index.store.database.connection import autocommit, connect
from tagrel_index.store.jobs import workers
from tagrel_index.store.jobs.job_queue import Lane
from tagrel_workers.app import CONNECTIONS_PER_PROCESS, TASK, make_app, queue_of
from tagrel_workers.outage import Outage

log = logging.getLogger(__name__)

# A worker runs batches for this long on one message. Then it returns to Celery, so that the broker hears from it.
SECONDS_PER_MESSAGE = 20
STUCK_AFTER_SECONDS = 2 * 3600


class Worker:
    def __init__(self, settings: Settings, lane: Lane, name: str, connections: int = CONNECTIONS_PER_PROCESS) -> None:
        self._settings = settings
        self._lane = lane
        self._name = name
        self._queue = queue_of(lane)
        self._bench = Workbench(settings, connect(settings, connections))
        self._outage = Outage()
        self._busy_since: float | None = None

    def run(self) -> None:
        """Consume until SIGTERM, which lets the batch in hand finish."""
        app = make_app(self._settings, self._bench.engine, listening=self._lane == "search")

        def work() -> None:
            self._work()

        app.task(name=TASK)(work)
        warnings.simplefilter("ignore", SecurityWarning)  # about pickled messages as root; we accept only JSON
        warnings.simplefilter("ignore", CPendingDeprecationWarning)  # about late acknowledgement, which we do not use
        signals.setup_logging.connect(lambda **_: None, weak=False)
        self._prepare()
        threading.Thread(target=self._beat, daemon=True).start()
        # The solo pool runs tasks in this process: LIBSVM and onnxruntime do not survive a fork.
        app.Worker(
            hostname=self._name,
            queues=[self._queue],
            pool="solo",
            quiet=True,
            without_mingle=True,
            without_gossip=True,
            without_heartbeat=True,
        ).start()

    def leave(self) -> None:
        """Hand the batch in hand back, so that the next worker need not wait for its lease."""
        with self._outage.tolerated(), autocommit(self._bench.engine) as db:
            workers.leave(db, self._name, crashed=False)

    def _prepare(self) -> None:
        if self._lane == "uploads":
            with self._outage.tolerated():
                warm_up(self._bench)
        else:
            threading.Thread(target=self._follow_deletions, daemon=True).start()

    def _work(self) -> None:
        deadline = time.monotonic() + SECONDS_PER_MESSAGE
        with self._outage.tolerated():
            while state.should_stop is None and time.monotonic() < deadline:
                self._busy_since = time.monotonic()
                if not run_next(self._bench, self._name):
                    break
        self._busy_since = None
        with self._outage.tolerated(), autocommit(self._bench.engine) as db:
            workers.go_idle(db, self._name)

    def _beat(self) -> None:
        outage = Outage()
        while True:
            since = self._busy_since
            if since and time.monotonic() - since > STUCK_AFTER_SECONDS:
                log.error("one batch has run for %s seconds; exiting", STUCK_AFTER_SECONDS)
                os._exit(1)
            recovering = outage.ongoing or self._outage.ongoing
            with outage.tolerated(), autocommit(self._bench.engine) as db:
                workers.heartbeat(db, self._name, self._lane, self._settings.lease_seconds, self._bench.ranges.home)
                if recovering and self._busy_since is None:
                    workers.go_idle(db, self._name)
            time.sleep(min(2, self._settings.lease_seconds / 4))

    def _follow_deletions(self) -> None:
        """Remove deleted images from this machine's files, since the forget job may have run elsewhere."""
        outage, seen = Outage(), 0
        while True:
            time.sleep(self._settings.lease_seconds)
            self._bench.ranges.mappings.let_go_of_removed()
            with outage.tolerated():
                with autocommit(self._bench.engine) as db:
                    deletions = counters.read(db, "deletions")
                if deletions != seen:
                    self._bench.tidy_files()
                    seen = deletions
