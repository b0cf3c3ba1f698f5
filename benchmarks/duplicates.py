"""Precision and recall of tagrel.duplicates, on real photos with simulated copies planted among them.

python -m benchmarks.duplicates FOLDER... [--photos N] [--planted N]

Every pair in a group that was not planted counts as wrong, though a collection may hold real copies.
"""

import argparse
import tempfile
import time
from itertools import combinations
from pathlib import Path

import numpy as np

from benchmarks.planted import KINDS, planted_copy
from tests.features.tiny_model import write_tiny_model
from tests.service import Service


def precision_and_recall(service, folder, photos, planted):
    rng = np.random.default_rng(1)
    contents = {path.name: path.read_bytes() for path in sorted(folder.iterdir())[:photos]}
    originals = rng.choice(list(contents), planted, replace=False).tolist()
    for number, name in enumerate(originals):
        contents[f"{name} copy"] = planted_copy(contents[name], KINDS[number % len(KINDS)], rng)
    keys = rng.permutation(list(contents)).tolist()  # a copy may come before its original
    insert = "insert into tagrel.images (key, content) select * from unnest(:keys, :contents)"
    service.sql(insert, keys=keys, contents=[contents[key] for key in keys])
    service.until("not exists (select from tagrel.jobs where kind = 'describe')")
    started = time.process_time()
    service.settle()
    seconds = time.process_time() - started
    groups = service.column("select array_agg(image_key) from tagrel.duplicates group by group_id")
    found = {pair for group in groups for pair in combinations(sorted(group), 2)}
    right = found & {(name, f"{name} copy") for name in originals}
    return {
        "images": len(keys),
        "precision": round(len(right) / max(len(found), 1), 3),
        "recall": round(len(right) / planted, 3),
        "processor_ms_each": round(1000 * seconds / len(keys), 1),
        "not_planted": sorted(found - right)[:10],
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="+", type=Path)
    parser.add_argument("--photos", type=int, default=3000)
    parser.add_argument("--planted", type=int, default=200)
    arguments = parser.parse_args()
    for folder in arguments.folders:
        with tempfile.TemporaryDirectory() as scratch:
            home = Path(scratch).resolve()
            # Copies are found by their pixels, so the features can be the cheapest that there are.
            with Service(home, features=f"onnx:{write_tiny_model(home / 'tiny.onnx')}") as service:
                service.run("db", "upgrade")
                print(folder, precision_and_recall(service, folder, arguments.photos, arguments.planted), flush=True)


if __name__ == "__main__":
    main()
