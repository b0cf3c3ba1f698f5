"""A child of the supervisor: `dispatcher NAME`, `uploads NAME`, `bulk NAME` or `search NAME`.

It exits when its input closes.
"""

import gc
import os
import sys
import threading
from collections.abc import Callable


def _exit_with_parent(leave: Callable[[], None]) -> None:
    def watch() -> None:
        os.read(sys.stdin.fileno(), 1)
        leave()
        os._exit(0)

    threading.Thread(target=watch, daemon=True).start()


def _resume_collecting() -> None:
    """Collect garbage again, but never search the objects that exist by now."""
    gc.freeze()
    gc.enable()


def main(role: str, name: str) -> None:
    # Loading the libraries makes many objects and little garbage, so collecting meanwhile would only slow the start.
    gc.disable()
    from tagrel_index.logs import set_up_logging
    from tagrel_index.settings import load_settings

    settings = load_settings()
    set_up_logging(settings)
    if role == "dispatcher":
        from tagrel_workers.dispatcher import dispatch

        _resume_collecting()
        _exit_with_parent(lambda: None)
        dispatch(settings)

    from tagrel_workers.worker import Worker

    if role == "search":
        from tagrel_workers.searcher import Searcher  # which loads the compiler

        worker: Worker = Searcher(settings, name)
    else:
        worker = Worker(settings, "uploads" if role == "uploads" else "bulk", name)
    _resume_collecting()
    _exit_with_parent(worker.leave)
    worker.run()


if __name__ == "__main__":
    main(*sys.argv[1:])
