"""Real workers for a benchmark, and the time that they spend."""

import json
import time
from collections import Counter
from contextlib import ExitStack, contextmanager, suppress

import psutil

from tests.service import Service, eventually


def seconds_of(work, *arguments):
    started = time.perf_counter()
    work(*arguments)
    return time.perf_counter() - started


def idle(service):
    return not service.value("select exists (select from tagrel.jobs)")


@contextmanager
def workers(service, count):
    with service.running("worker", env={"TAGREL_LOG_FORMAT": "json", "TAGREL_WORKERS": str(count)}) as process:
        yield process


class Homes:
    """`tagrel worker` in several homes, with one bulk worker each. They share only the database and its broker."""

    def __init__(self, service, count):
        self._service, self._count = service, count
        self._stack, self._processes = ExitStack(), []

    def __enter__(self):
        url = self._service.engine.url.set(drivername="postgresql").render_as_string(hide_password=False)
        for number in range(self._count):
            home = self._service.home / f"worker-{number}"
            home.mkdir(exist_ok=True)
            own = self._stack.enter_context(Service(home, database_url=url))
            self._processes.append(self._stack.enter_context(workers(own, 1)))
        alive = "select count(distinct home) from tagrel.workers where lane = 'bulk' and expires_at > now()"
        eventually(lambda: self._service.value(alive) == self._count, 300)
        return self

    def __exit__(self, *error):
        return self._stack.__exit__(*error)

    def seconds_by_step(self):
        """Of all the batches that have finished so far."""
        seconds = Counter()
        for process in self._processes:
            for line in process.log.read_text().splitlines():
                if '"finished"' in line and line.endswith("}"):
                    batch = json.loads(line)
                    seconds[batch["kind"]] += batch["seconds"]
        return seconds

    def most_memory_mb(self):
        """Of one process, without the pages of files that it has mapped."""
        sizes = [0]
        for process in self._processes:
            for child in psutil.Process(process.pid).children():
                with suppress(psutil.Error):
                    memory = child.memory_info()
                    sizes.append(memory.rss - getattr(memory, "shared", 0))
        return max(sizes) >> 20

    def drain(self):
        while not idle(self._service):
            assert all(process.poll() is None for process in self._processes), "a worker has stopped; see its log"
            time.sleep(0.2)
        assert not self._service.sql("table tagrel.failures")

    @contextmanager
    def costs(self):
        """Gives a dictionary that is filled in at the end, when all the work that was caused has been done."""
        spent, before, started = {}, self.seconds_by_step(), time.perf_counter()
        with logged(self._service, spent):
            yield spent
            self.drain()
        spent |= {"seconds": time.perf_counter() - started, "worker_seconds": self.seconds_by_step() - before}


@contextmanager
def logged(service, spent):
    """Counts the write-ahead log from a checkpoint, after which each page that is touched goes into it whole."""
    service.sql("checkpoint")
    position = service.value("select pg_current_wal_insert_lsn()")
    yield
    spent["mb_of_log"] = float(service.value("select pg_current_wal_insert_lsn() - :then", then=position)) / 1e6
