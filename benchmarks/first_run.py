"""A first `tagrel index` of a few real photos, with and without the starter words. The models are built already.

python -m benchmarks.first_run [MIRFLICKR] [--photos 21]

Without the starter words and with no tags, the command only creates the database and describes the photos.
"""

import argparse
import shutil
import statistics
import tempfile
import time
from pathlib import Path

from benchmarks import extracted, mirflickr
from benchmarks.runs import print_table
from tagrel_index.pipeline.configure import DEFAULT_FEATURES
from tests.service import Service

_TURNS = 3


def seconds(photos, starters):
    with tempfile.TemporaryDirectory() as home, Service(Path(home).resolve(), starter_vocabulary=starters) as service:
        started = time.perf_counter()
        service.run("index", photos)
        return time.perf_counter() - started


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", nargs="?", type=Path, default=mirflickr.DEFAULT_FOLDER)
    parser.add_argument("--photos", type=int, default=21)
    given = parser.parse_args()
    extracted.features(DEFAULT_FEATURES).prepare()
    with tempfile.TemporaryDirectory() as photos:
        for path in extracted.paths_of(given.folder, "uploads")[: given.photos]:
            shutil.copy(path, photos)
        turns = [[seconds(photos, starters) for starters in (False, True)] for _ in range(_TURNS)]
    bare, whole = map(statistics.median, zip(*turns, strict=True))
    header = ["describing alone", "with the starter words", "ratio"]
    print_table("Median seconds", header, [[bare, whole, whole / bare]])


if __name__ == "__main__":
    main()
