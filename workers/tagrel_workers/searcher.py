"""A home's search worker. It has a queue of its own and takes no jobs, so a search never waits behind one."""

import threading
import time

from tagrel_index.pipeline.caches.searched_ranges import SearchedRanges
from tagrel_index.scoring.nearest import compile_loops
from tagrel_index.settings import Settings
from tagrel_workers.app import search_queue_of
from tagrel_workers.outage import Outage
from tagrel_workers.supervisor import usable_cores
from tagrel_workers.worker import Worker

CONNECTIONS = 4
"""For the broker's notices, a search, the range that is being loaded, and the heartbeat."""
MOST_THREADS = 8  # with more, the memory is the limit
FOLLOW_SECONDS = 1


class Searcher(Worker):
    def __init__(self, settings: Settings, name: str) -> None:
        super().__init__(settings, "search", name, CONNECTIONS)
        self._queue = search_queue_of(self._bench.ranges.home)
        self._searched = SearchedRanges(self._bench.engine, self._bench.ranges, min(usable_cores(), MOST_THREADS))

    def _prepare(self) -> None:
        compile_loops()  # before the first heartbeat, from which on searches wait for this worker
        threading.Thread(target=self._follow, daemon=True).start()

    def _work(self) -> None:
        with self._outage.tolerated():
            while self._searched.answer_next():
                pass

    def _follow(self) -> None:
        outage = Outage()
        while True:
            with outage.tolerated():
                self._searched.follow()
            time.sleep(FOLLOW_SECONDS)
