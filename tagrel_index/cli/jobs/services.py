"""`worker`, `dispatcher`, `serve` and `up`: the commands that run until they are stopped."""

from __future__ import annotations

import logging
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

import click

from tagrel_index.cli.inputs.folder_remarks import folder_remark
from tagrel_index.cli.inputs.imports import FOLDER, load_folder
from tagrel_index.cli.inputs.removals import removal_remarks
from tagrel_index.cli.options import exclude_option, folder_tags_option, together
from tagrel_index.cli.output import say
from tagrel_index.cli.session import configured_database, database, settings

log = logging.getLogger(__name__)

GRACE_SECONDS = 25
WATCH_SECONDS = 2

web_options = together(
    click.option(
        "--host",
        default="127.0.0.1",
        show_default=True,
        help="The address to listen on; 0.0.0.0 lets other machines reach it.",
    ),
    click.option("--port", type=click.IntRange(0, 65535), default=8000, show_default=True),
)


@click.command()
@click.option("--dispatcher/--no-dispatcher", default=True, help="Run a dispatcher too. A second one is harmless.")
def worker(dispatcher: bool) -> None:
    """Run workers: one for each core (TAGREL_WORKERS), and one kept for fresh uploads."""
    _supervise(_worker_roles() + ["dispatcher"] * dispatcher)


@click.command()
def dispatcher() -> None:
    """Run a dispatcher alone, for workers started with --no-dispatcher."""
    _supervise(["dispatcher"])


@click.command()
@web_options
def serve(host: str, port: int) -> None:
    """Run the review pages and the HTTP API, without workers. `tagrel up` runs both."""
    with _web(host, port), suppress(KeyboardInterrupt):
        while True:
            time.sleep(60)


@click.command()
@web_options
@click.option("--web/--no-web", default=True, help="Serve the pages and the API.")
@click.option("--watch", "folders", type=FOLDER, multiple=True, help="Index this folder, and follow its changes.")
@click.option("--prune", is_flag=True, help="With --watch: remove the images whose files go.")
@folder_tags_option
@exclude_option
def up(host: str, port: int, web: bool, folders: tuple[Path, ...], **flags: Any) -> None:
    """Run everything until stopped: the database, workers, dispatcher, pages and API."""
    with ExitStack() as stack:
        if web:
            stack.enter_context(_web(host, port))
        _supervise([*_worker_roles(), "dispatcher"], [_watcher(folder, **flags) for folder in folders])


def _worker_roles() -> list[str]:
    from tagrel_workers.supervisor import bulk_roles

    return ["uploads", *bulk_roles(settings(), database())]


@contextmanager
def _web(host: str, port: int) -> Iterator[None]:
    from tagrel_index.web.server import serving

    with serving(settings(), database(), host, port) as (address, link):
        advice = f"To sign in, open {link}" if link else "Sign in with TAGREL_ADMIN_TOKEN, or with a token of your own."
        say(f"Serving on {address}\n{advice}")
        yield


def _supervise(roles: Sequence[str], chores: Sequence[Callable[[], None]] = ()) -> None:
    from tagrel_workers.app import check_broker
    from tagrel_workers.supervisor import Supervisor

    engine = configured_database()
    check_broker(settings())
    with Supervisor(engine) as supervisor, suppress(KeyboardInterrupt):
        try:
            supervisor.start(roles)
            say("Running. Ctrl-C stops it.")
            while True:
                supervisor.replace_dead()
                if "bulk" in roles:
                    supervisor.start_searching_if_large()
                for chore in chores:
                    chore()
                time.sleep(0.2)
        except KeyboardInterrupt:
            say("Finishing the batches in hand. Ctrl-C again stops at once, and loses nothing.")
            supervisor.stop(GRACE_SECONDS)


def _watcher(folder: Path, **flags: Any) -> Callable[[], None]:
    """A function that scans the folder for changes when a scan is due. A file is imported once it stops changing.

    Scanning is used because network disks send no events.
    """
    from tagrel_workers.outage import Outage

    outage, due, waiting = Outage(), 0.0, 0

    def scan() -> None:
        nonlocal waiting
        with database().begin() as db:
            report = load_folder(db, folder, **flags, settle_seconds=WATCH_SECONDS / 2)
        if any(report.counts[change] for change in ("new", "changed", "moved", "removed")):
            log.info("%s", folder_remark(report))
        elif report.removals.stored or report.removals.waiting > waiting:
            log.warning("%s", " ".join(removal_remarks(report.removals)))
        waiting = report.removals.waiting

    def look() -> None:
        nonlocal due
        if (started := time.monotonic()) > due:
            with outage.tolerated():
                scan()
            due = time.monotonic() + max(WATCH_SECONDS, 10 * (time.monotonic() - started))

    configured_database()
    scan()  # a folder that cannot be imported at all ends the command
    return look


COMMANDS = (worker, dispatcher, serve, up)
