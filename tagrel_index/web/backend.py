"""What every request shares: the settings, the database and one workbench."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated

from fastapi import Depends, Request
from sqlalchemy import Connection, Engine

from tagrel_index.pipeline.caches.workbench import Workbench
from tagrel_index.settings import Settings
from tagrel_index.store.database import autocommit


class Backend:
    """Routes open their own connections, so that a write is committed before it is answered."""

    def __init__(self, settings: Settings, engine: Engine) -> None:
        self.settings = settings
        self.writing = engine.begin
        # Searches by tag spend their time in Python. Twenty at once get a third less done than three at a time do.
        self.searching = threading.Semaphore(3)
        self._engine = engine
        self._bench = Workbench(settings, engine)
        self._bench_in_use = threading.Lock()

    def reading(self) -> Connection:
        return autocommit(self._engine)

    @contextmanager
    def bench(self) -> Iterator[tuple[Workbench, Connection]]:
        """One request at a time. Those that wait hold no connection."""
        with self._bench_in_use, self.reading() as db:
            yield self._bench, db


async def _backend(request: Request) -> Backend:
    backend: Backend = request.app.state.backend
    return backend


Shared = Annotated[Backend, Depends(_backend)]
