"""What every request shares: the settings, the database and one workbench."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated

from fastapi import Depends, Request
from sqlalchemy import Connection, Engine

from tagrel_index.pipeline.caches.workbench import Workbench
from tagrel_index.settings import Settings
from tagrel_index.store.database.connection import autocommit, connect_replica
from tagrel_index.web.recent_reads import RecentReads


class Backend:
    """Each route opens its own connection in a `with` block, so a write is committed before the response leaves."""

    def __init__(self, settings: Settings, engine: Engine) -> None:
        self.settings = settings
        self.writing = engine.begin
        self.replica = connect_replica(settings)
        # A search by tag spends most of its time in Python, where threads only slow each other down. Letting three run
        # at a time answers about half as many again as letting twenty run.
        self.searching = threading.Semaphore(3)
        self.recent = RecentReads()
        self._engine = engine
        self._bench = Workbench(settings, engine)
        self._bench_in_use = threading.Lock()

    def reading(self) -> Connection:
        return autocommit(self._engine)

    @contextmanager
    def bench(self) -> Iterator[tuple[Workbench, Connection]]:
        """Lend the workbench to one request at a time. The connection opens after the wait, so waiters use none."""
        with self._bench_in_use, self.reading() as db:
            yield self._bench, db


async def _backend(request: Request) -> Backend:
    backend: Backend = request.app.state.backend
    return backend


Shared = Annotated[Backend, Depends(_backend)]
