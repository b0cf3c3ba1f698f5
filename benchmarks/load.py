"""Search under load: 20 clients that never pause, against `tagrel serve` on loopback with 12,000 images.

python -m benchmarks.load [FOLDER] [--seconds 20]
"""

import argparse
import os
import random
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from http.client import HTTPConnection, HTTPException
from pathlib import Path
from urllib.parse import urlencode

import numpy as np

from benchmarks import mirflickr
from benchmarks.review import concept_service
from tests.service import served_at

CLIENTS = 20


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


def measure(server, path, tags, clients, seconds):
    with ThreadPoolExecutor(clients) as pool:
        runs = pool.map(lambda seed: client(server, path, tags, seconds, seed), range(clients))
    times, succeeded = np.array([result for run in runs for result in run]).T
    median, slow = 1000 * np.percentile(times, [50, 95])
    errors = int((succeeded == 0).sum())
    return f"| `{path}` | {clients} | {len(times) / seconds:.0f} | {errors} | {median:.0f} ms | {slow:.0f} ms |"


def report(service, seconds):
    tags = service.column("select tag from tagrel.tag_status where version is not null")
    with service.running("serve", "--port", 0) as process:
        server = served_at(process)
        measure(server, "/", tags, CLIENTS, 2)  # opens the connections and compiles the templates
        print(f"{os.cpu_count()} cores; load average {os.getloadavg()[0]:.1f} before the run\n")
        print("| path | clients | requests a second | errors | median | 95th percentile |\n|---|---|---|---|---|---|")
        for path in ("/", "/api/v1/search"):
            print(measure(server, path, tags, 1, seconds / 4))
            print(measure(server, path, tags, CLIENTS, seconds), flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", type=Path, default=mirflickr.DEFAULT_FOLDER)
    parser.add_argument("--seconds", type=float, default=20, help="for each run with all the clients")
    arguments = parser.parse_args()
    with concept_service(arguments.folder.resolve()) as service:
        service.sql("analyze")  # as autovacuum would within a minute
        report(service, arguments.seconds)


if __name__ == "__main__":
    main()
