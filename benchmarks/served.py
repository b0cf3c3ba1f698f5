"""The photos of a shop, a supermarket and an aerial survey, through the real command line, workers and SQL.

python -m benchmarks.served [DATA] [--only fashion ...] [--homes FOLDER]

Each collection keeps its database under --homes, so an interrupted run resumes and a finished one is only measured.
"""

import argparse
import csv
import tempfile
from contextlib import contextmanager
from pathlib import Path

from sklearn.metrics import average_precision_score

from benchmarks import extracted, labelled, main_job
from benchmarks.measures import share
from benchmarks.runs import print_table
from tagrel_index.store.database.cluster import Cluster
from tests.service import Service

HOMES = Path(tempfile.gettempdir()) / "tagrel-served"


def parser_for(description, names):
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", nargs="?", type=Path, default=labelled.DEFAULT_FOLDER)
    parser.add_argument("--only", nargs="+", choices=names, default=names)
    parser.add_argument("--homes", type=Path, default=HOMES)
    return parser


@contextmanager
def running(home):
    """A service whose database is kept afterwards."""
    service = Service(home.resolve())
    try:
        yield service
    finally:
        service.engine.dispose()
        Cluster(service.home).stop()


@contextmanager
def indexed(data, homes):
    """A service that has learned the collection in the folder `data`, and then scored its uploads."""
    with running(homes / data.name) as service:
        main_job.timed_index(service, data / "collection", "--tags", data / "collection-tags.csv")
        main_job.timed_index(service, data / "uploads")
        yield service


def pairs_in(data, part, kind):
    path = extracted.truth_file(data, part) if kind == "truth" else data / f"{part}-{kind}.csv"
    with path.open(encoding="utf-8") as file:
        return {(f"{part}/{row['image']}", row["tag"]) for row in csv.DictReader(file)}


def true_pairs(data):
    """Every true (key, tag), of the collection and the uploads."""
    parts = "collection", "uploads"
    if data.name == "mirflickr":
        return {pair for part in parts for pair, true in main_job.read_truth(data, part).items() if true}
    return set().union(*(pairs_in(data, part, "truth") for part in parts))


def figures(service, data):
    truth, given = true_pairs(data), pairs_in(data, "collection", "tags")
    uploads = pairs_in(data, "uploads", "truth")
    exported = service.table("export", "scores", "--tag", *sorted({tag for _, tag in uploads}))
    scored = {(row["image"], row["tag"]): row for row in exported if row["image"].startswith("uploads/")}
    scores = {pair: float(row["score"]) for pair, row in scored.items()}
    annotations = set(service.sql("select image_key, tag from tagrel.annotations"))
    chosen = {pair for pair in annotations if pair[0].startswith("uploads/")}
    suspects = {row[:2]: row[2] for row in service.sql("select image_key, tag, suggestion from tagrel.suspect_tags")}
    return {
        "mAP": main_job.per_concept(average_precision_score, scores, {pair: pair in truth for pair in scored}),
        "F1": 2 * len(chosen & uploads) / (len(chosen) + len(uploads)),
        "true at 0.95": share([pair in truth for pair, row in scored.items() if float(row["probability"]) >= 0.95]),
        "suspects that are wrong": share([pair not in truth for pair in suspects]),
        "wrong tags that are suspects": share([pair in suspects for pair in given - truth]),
        "corrections that are right": share([(key, meant) in truth for (key, _), meant in suspects.items() if meant]),
        "suspects that are annotations": str(len(suspects.keys() & annotations)),
        "fields": ", ".join(service.column("select field from tagrel.field_status order by 1")),
    }


def main():
    arguments = parser_for(__doc__, labelled.NAMES[:3]).parse_args()
    found = {}
    for name in arguments.only:
        data = arguments.folder.resolve() / name
        with indexed(data, arguments.homes) as service:
            found[name] = figures(service, data)
    rows = [[figure, *(own[figure] for own in found.values())] for figure in found[name]]
    print_table("Through the service", ["measure", *found], rows)


if __name__ == "__main__":
    main()
