"""Starting this machine's worker and dispatcher processes, replacing those that die, and stopping them."""

import logging
import os
import secrets
import socket
import subprocess
import sys
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Self

from sqlalchemy import Engine

from tagrel_index.errors import SetupError
from tagrel_index.settings import Settings
from tagrel_index.store.database.connection import DATABASE_ERRORS, autocommit, connection_limits
from tagrel_index.store.jobs import search_workers, workers
from tagrel_workers.app import CONNECTIONS_PER_PROCESS

log = logging.getLogger(__name__)

# One thread a process: the workers already fill the cores.
ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "NUMBA_NUM_THREADS"), "1")
# Without these, glibc returns each batch's arrays to the system, and the next batch pays to get the memory back.
KEEP_MEMORY = {"MALLOC_MMAP_THRESHOLD_": str(32 << 20), "MALLOC_TRIM_THRESHOLD_": str(128 << 20)}

SHARE_OF_SERVER = 3  # one machine's workers take at most a third of an application's max_connections
LEFT_IN_PRIVATE_CLUSTER = 25  # for the pages, commands and psql
OTHER_PROCESSES = 5  # the supervisor, the dispatcher, the uploads worker, and the search worker, which counts twice
FALSE_START_SECONDS = 30
SECONDS_BETWEEN_LOOKS = 5  # at the collection's size


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def bulk_roles(settings: Settings, engine: Engine) -> list[str]:
    """As many as the settings say, or else one for each core that the budget of connections has room for."""
    cores = usable_cores()
    if settings.workers:
        return ["bulk"] * settings.workers
    with engine.connect() as db:
        of_server, of_role = connection_limits(db)
    budget = of_server - LEFT_IN_PRIVATE_CLUSTER if settings.database_url is None else of_server // SHARE_OF_SERVER
    budget = min(budget, of_role or budget)
    affordable = max(1, budget // CONNECTIONS_PER_PROCESS - OTHER_PROCESSES)
    if affordable < cores:
        log.info("starting %s bulk workers on %s cores, to keep within %s connections", affordable, cores, budget)
    return ["bulk"] * min(cores, affordable)


@dataclass(frozen=True)
class _Child:
    role: str
    name: str
    process: subprocess.Popen[bytes]
    started: float


class Supervisor:
    """Leaving the `with` block stops the children at once; their batches go back to the queue."""

    def __init__(self, engine: Engine, environment: Mapping[str, str] | None = None) -> None:
        self._engine = engine
        self._environment = {**KEEP_MEMORY, **os.environ, **ONE_THREAD, **(environment or {})}
        self._children: list[_Child] = []
        self._false_starts = 0
        self._next_look = 0.0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.stop(grace=0)

    def start(self, roles: Sequence[str]) -> None:
        self._children += [self._spawn(role) for role in roles]

    def start_searching_if_large(self) -> None:
        """A small collection is spared the process and its connections."""
        if time.monotonic() < self._next_look or any(child.role == "search" for child in self._children):
            return
        self._next_look = time.monotonic() + SECONDS_BETWEEN_LOOKS
        with suppress(*DATABASE_ERRORS), autocommit(self._engine) as db:
            if search_workers.are_needed(db):
                self.start(["search"])

    def replace_dead(self) -> None:
        for place, child in enumerate(self._children):
            if child.process.poll() is not None and time.monotonic() - child.started > 1:
                log.warning("a %s process ended with status %s; starting another", child.role, child.process.returncode)
                self._bury(child, crashed=True)
                # An early exit with a positive status is a Python error, so the process cannot start. That is different
                # from a decoder that crashes on one image, which ends its worker by a signal.
                broken = child.process.returncode > 0 and time.monotonic() - child.started < FALSE_START_SECONDS
                self._false_starts = self._false_starts + 1 if broken else 0
                if self._false_starts > len(self._children):
                    raise SetupError("the workers cannot start; their errors are above, and `tagrel doctor` may help")
                self._children[place] = self._spawn(child.role)

    def stop(self, grace: float) -> None:
        """Let the batches in hand finish for `grace` seconds, then end the children."""
        for child in self._children:
            child.process.terminate()
        deadline = time.monotonic() + grace
        for child in self._children:
            with suppress(subprocess.TimeoutExpired):
                child.process.wait(max(0, deadline - time.monotonic()))
            child.process.kill()
            self._bury(child, crashed=False)
        self._children = []

    def _spawn(self, role: str) -> _Child:
        name = f"{role}-{secrets.token_hex(4)}@{socket.gethostname()}"
        process = subprocess.Popen(
            [sys.executable, "-P", "-m", "tagrel_workers", role, name],
            stdin=subprocess.PIPE,  # closes when this process dies, however it dies
            stdout=subprocess.DEVNULL,
            env=self._environment,
            start_new_session=True,  # Ctrl-C is ours to handle
        )
        return _Child(role, name, process, time.monotonic())

    def _bury(self, child: _Child, crashed: bool) -> None:
        child.process.communicate()
        with suppress(*DATABASE_ERRORS), autocommit(self._engine) as db:  # in an outage the lease runs out instead
            workers.leave(db, child.name, crashed)
