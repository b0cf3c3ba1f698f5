"""Search under load: 20 clients that never pause, against `tagrel serve` on loopback with 12,000 images.

python -m benchmarks.load [FOLDER] [--beside CHECKOUT ...] [--seconds 20] [--homes FOLDER]

Each checkout of another commit is measured in the same way, with a database of its own. The databases are kept under
--homes. Making one takes about a minute, and measuring a checkout four times --seconds.
"""

import argparse
import math
import os
import random
import re
import secrets
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager, nullcontext
from http.client import HTTPConnection, HTTPException
from itertools import product
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlencode

import numpy as np
import psutil

from benchmarks import mirflickr, served
from benchmarks.runs import ROOT, print_table
from tests.service import Service, eventually

CLIENTS = 20
TURN = 1  # seconds
HEADER = "checkout", "path", "writes", "requests a second", "errors", "median ms", "95th percentile"
HEADER += "server's CPU ms", "database's CPU ms"


def search(path, tags, rng):
    """A first page for one tag, mostly; otherwise two tags, an exclusion, or the second page."""
    one, other = rng.sample(tags, 2)
    second = {"page": 2} if path == "/" else {"offset": 20}
    choices = [{"tag": one}, {"tag": [one, other]}, {"tag": one, "not": other}, {"tag": one, **second}]
    return f"{path}?{urlencode(rng.choices(choices, [7, 1, 1, 1])[0], doseq=True)}"


def client(server, path, tags, seconds, seed):
    """(seconds, whether it succeeded) for each request."""
    rng, results, deadline = random.Random(seed), [], time.perf_counter() + seconds
    address, token = server
    with closing(HTTPConnection(address.removeprefix("http://"), timeout=30)) as connection:
        while (started := time.perf_counter()) < deadline:
            try:
                connection.request("GET", search(path, tags, rng), headers={"Authorization": f"Bearer {token}"})
                response = connection.getresponse()
                succeeded = bool(response.read()) and response.status == 200
            except (OSError, HTTPException):
                connection.close()
                succeeded = False
            results.append((time.perf_counter() - started, succeeded))
    return results


def cpu_seconds(process):
    """With its children's, whether they have ended or not."""
    return sum(sum(each.cpu_times()[:4]) for each in (process, *process.children()))


class Served(NamedTuple):
    name: str
    service: Service
    server: tuple[str, str]  # its address, and a token
    processes: tuple[psutil.Process, psutil.Process]  # the server and the database
    tags: list[str]


def turn(own, path, number):
    """The requests of one turn, and its seconds: by the clock, and of the server's and the database's CPU."""

    def seconds():
        return np.array([time.perf_counter(), *map(cpu_seconds, own.processes)])

    before = seconds()
    with ThreadPoolExecutor(CLIENTS) as pool:
        runs = pool.map(lambda seed: client(own.server, path, own.tags, TURN, f"{number} {seed}"), range(CLIENTS))
    return [result for run in runs for result in run], seconds() - before


def figures(turns):
    times, succeeded = np.array([result for results, _ in turns for result in results]).T
    elapsed, *spent = sum(seconds for _, seconds in turns)
    counts = len(times) / elapsed, (succeeded == 0).sum(), *1000 * np.percentile(times, [50, 95])
    return *(f"{count:.0f}" for count in counts), *(f"{1000 * each / len(times):.2f}" for each in spent)


@contextmanager
def writing(service):
    """A hundred transactions a second that count as writes, so that the server can keep next to no answer."""
    stop = threading.Event()

    def write():
        with service.engine.connect() as db:
            while not stop.wait(0.01):
                db.exec_driver_sql("select pg_current_xact_id()")
                db.commit()

    with ThreadPoolExecutor(1) as pool:
        writer = pool.submit(write)
        try:
            yield
        finally:
            stop.set()
        writer.result()


def learn(service, folder):
    """The 18 concepts, through commands that every commit has. What is done already is not done again."""
    service.environment["TAGREL_VOCABULARY"] = "listed"
    service.run("db", "start")
    service.run("db", "upgrade")
    if not service.versions():
        concepts, _ = mirflickr._photos(folder, "collection", "siglip", None)
        service.run("import", "vectors", folder / "collection-siglip.npz")
        service.run("import", "tags", folder / "collection-tags.csv")
        service.sql("select tagrel.add_tag(unnest(:tags))", tags=concepts)
        service.run("wait")
        service.sql("analyze")  # as autovacuum would within a minute
    return sorted(service.versions())


@contextmanager
def serving(checkout, asked):
    token = secrets.token_urlsafe()
    with served.running(asked.homes / f"load-{checkout.name}") as service:
        service.command = sys.executable, "-P", "-m", "tagrel_index"  # -P keeps the working folder off the path
        service.environment |= {
            "PYTHONPATH": os.pathsep.join(str(checkout / part) for part in ("", "workers", "migrations")),
            "TAGREL_ADMIN_TOKEN": token,
        }
        tags = learn(service, asked.folder.resolve())
        database = psutil.Process(service.value("select pg_backend_pid()")).parent()
        with service.running("serve", "--port", 0) as process:
            address = eventually(lambda: re.search(r"Serving on (\S+:\d+)", process.log.read_text()))[1]
            own = Served(checkout.name, service, (address, token), (psutil.Process(process.pid), database), tags)
            for number in (-1, -2):  # which opens the connections and compiles the templates
                turn(own, "/", number)
            yield own


def compared(checkouts, seconds):
    """The checkouts take short turns, so that a change in the machine's speed meets them all."""
    for path, has_writes in product(("/api/v1/search", "/"), (True, False)):
        turns = [[] for _ in checkouts]
        for number in range(math.ceil(seconds / TURN)):
            for own, taken in zip(checkouts, turns, strict=True):
                with writing(own.service) if has_writes else nullcontext():
                    taken.append(turn(own, path, number))
        for own, taken in zip(checkouts, turns, strict=True):
            yield own.name, f"`{path}`", "all the time" if has_writes else "none", *figures(taken)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", nargs="?", type=Path, default=mirflickr.DEFAULT_FOLDER)
    parser.add_argument("--beside", nargs="+", type=Path, default=[], metavar="CHECKOUT")
    parser.add_argument("--seconds", type=float, default=20, help="for each row")
    parser.add_argument("--homes", type=Path, default=served.HOMES)
    asked = parser.parse_args()
    title = f"{CLIENTS} clients on {os.cpu_count()} cores; load average {os.getloadavg()[0]:.1f} before the run"
    with ExitStack() as stack:
        checkouts = [stack.enter_context(serving(each.resolve(), asked)) for each in (ROOT, *asked.beside)]
        print_table(title, HEADER, compared(checkouts, asked.seconds))


if __name__ == "__main__":
    main()
