"""Retraining the commonest tags of the 12,000 MIRFLICKR photos, with one worker and with two.

python -m benchmarks.retraining [FOLDER] [--tags 300] [--homes FOLDER]

A retraining lasts until the new models' results are stored. The first is by workers that have just started, and have
yet to find the photos' neighbours. It all takes about eight minutes on two idle cores.
"""

import argparse
import shutil
from collections import Counter
from pathlib import Path

import psutil

from benchmarks import load, mirflickr, served
from benchmarks.running import idle, seconds_of, workers
from benchmarks.runs import print_table
from tests.service import eventually


def retrainings(service, count):
    """For the first and the second, its seconds and the workers' seconds of processor time."""
    for pieces in service.home.glob("neighbours/*/rows"):
        shutil.rmtree(pieces)
    started = "select count(*) from tagrel.worker_status where lane = 'bulk'"
    with workers(service, count) as process:
        eventually(lambda: service.value(started) == count)
        for _ in ("first", "second"):
            before = load.cpu_seconds(psutil.Process(process.pid))
            service.sql("select tagrel.retrain()")
            seconds = seconds_of(eventually, lambda: idle(service), 3600)
            yield seconds, load.cpu_seconds(psutil.Process(process.pid)) - before


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", nargs="?", type=Path, default=mirflickr.DEFAULT_FOLDER)
    parser.add_argument("--tags", type=int, default=300, help="beside the 18 concepts")
    parser.add_argument("--homes", type=Path, default=served.HOMES)
    asked = parser.parse_args()
    _, photos = mirflickr._photos(asked.folder, "collection", "siglip", None)
    commonest = [tag for tag, _ in Counter(tag for tags in photos.tags for tag in tags).most_common(asked.tags)]
    with served.running(asked.homes / f"retraining-{asked.tags}") as service:
        load.learn(service, asked.folder.resolve())
        service.sql("select tagrel.add_tag(unnest(cast(:tags as text[])))", tags=commonest)
        if not idle(service):
            service.run("wait")
        one, two = list(retrainings(service, 1)), list(retrainings(service, 2))
    rows = [
        (name, *(f"{figure:.1f}" for figure in (*alone, *both)), f"{alone[0] / both[0]:.2f}")
        for name, alone, both in zip(("first", "second"), one, two, strict=True)
    ]
    print_table("Seconds", ["retraining", "one worker", "its CPU", "two workers", "their CPU", "speed-up"], rows)


if __name__ == "__main__":
    main()
