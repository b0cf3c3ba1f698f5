"""The seven collections' own pictures, through the real command line, workers and SQL, with default settings.

python -m benchmarks.served [DATA] [--only fashion ...] [--images 4000] [--homes FOLDER]

The rivals get the vectors that the service stored. Each collection keeps its database under --homes, so an interrupted
run resumes and a finished one is only measured.
"""

import argparse
import csv
import shutil
import tempfile
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np

from benchmarks import extracted, labelled, main_job, quality
from benchmarks.baselines import baselines
from benchmarks.measures import Answers, figures
from tagrel_index.evidence.fields import name_text
from tagrel_index.store.database.cluster import Cluster
from tagrel_index.store.inputs import feature_sets, vectors
from tests.service import Service

PARTS = "collection", "uploads"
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


def index(service, source, tag_file, limit):
    """Learn from copies of the collection's first pictures, and then score the uploads. Returns each part's keys."""
    keys = []
    for part in PARTS:
        paths, copies = extracted.paths_of(source, part)[:limit], service.home / "pictures" / part
        if not copies.exists():
            names = {path.name for path in paths}
            shutil.copytree(source / part, copies, ignore=lambda _, found, names=names: set(found) - names)
        keys.append([f"{part}/{path.name}" for path in paths])
        flags = ["--tags", source / tag_file, "--skip-bad-rows"] if part == "collection" else []
        print(source.name, part, main_job.timed_index(service, copies, *flags), flush=True)
    return keys


def as_stored(service, folder, case, keys):
    """The labelled collection, cut to the service's images and with their vectors."""
    known, uploads = keys
    id_of = dict(service.sql("select key, id from tagrel.images"))
    with service.engine.connect() as db:
        ids, stored = vectors.read(db, feature_sets.active(db), list(id_of.values()))
    own, new = (stored[np.searchsorted(ids, [id_of[key] for key in part])] for part in keys)
    parts = {part: [Path(key).name for key in named] for part, named in zip(PARTS, keys, strict=True)}
    data = labelled.load(folder, case, lambda part: (parts[part], own if part == "collection" else new))
    tags, field_of = [data.collection.tags[column] for column in data.columns], data.collection.families.field_of
    texts = [name_text(tag, field_of.get(column)) for tag, column in zip(tags, data.columns, strict=True)]
    collection = replace(
        data.collection,
        vectors=own,
        tags=tags,
        evidence={"owner": data.collection.evidence["owner"][: len(known)][:, data.columns]},
        names=extracted.names_of(labelled.FEATURES, texts),
        neighbours=None,
    )
    truth, uploads_truth = data.truth[: len(known)], data.uploads_truth[: len(uploads)]
    return labelled.Labelled(collection, list(range(len(tags))), data.fields, truth, new, uploads_truth)


def answers_of(service, tags, keys):
    known, uploads = keys
    place_of = {tag: place for place, tag in enumerate(tags)}

    def table(keys, rows, absent):
        row_of, cells = {key: row for row, key in enumerate(keys)}, np.full((len(keys), len(tags)), absent)
        for key, tag, value in rows:
            if key in row_of and tag.lower() in place_of:
                cells[row_of[key], place_of[tag.lower()]] = value
        return cells

    exported = service.table("export", "scores", "--tag", *tags)
    suspects = service.sql("select image_key, tag, lower(suggestion) from tagrel.suspect_tags")
    return Answers(
        table(uploads, [(row["image"], row["tag"], row["score"]) for row in exported], -np.inf),
        table(uploads, [(row["image"], row["tag"], row["probability"]) for row in exported], 0.0),
        table(uploads, service.sql("select image_key, tag, true from tagrel.annotations"), False),
        table(known, service.sql("select image_key, tag, coalesce(probability, 1) from tagrel.image_tags"), 1.0),
        table(known, [(key, tag, True) for key, tag, _ in suspects], False),
        table(known, [(key, tag, place_of.get(meant, -1)) for key, tag, meant in suspects], -1),
    )


def run(folder, case, homes, limit):
    name, tag_file = labelled.files_of(case)
    with running(homes / case) as service:
        keys = index(service, folder / name, tag_file, limit)
        data = as_stored(service, folder, case, keys)
        answers = answers_of(service, data.collection.tags, keys)
        (estimate,) = service.sql("select avg(written), avg(wrong), avg(selective::int::real) from tagrel.tagging")
    tagging = dict(zip(("written", "wrong", "selective"), estimate, strict=True)) | quality.true_tagging(data)
    rivals = {who: figures(data, own) for who, own in baselines(data, seed=0).items()}
    return rivals | {"tagrel": figures(data, answers) | tagging}


def main():
    parser = parser_for(__doc__, labelled.CASES)
    parser.add_argument("--images", type=int, default=4000, help="the most to take of a collection, and of its uploads")
    asked = parser.parse_args()
    folder = asked.folder.resolve()
    quality.report({(case, "given"): [run(folder, case, asked.homes, asked.images)] for case in asked.only})


if __name__ == "__main__":
    main()
