"""The main job on the MIRFLICKR photos, through the real command line, workers and SQL.

python -m benchmarks.main_job [DATA] [--given-vectors] [--home FOLDER]

With --home, an interrupted run resumes and a finished one is only measured. TAGREL_* settings apply as usual.
"""

import argparse
import csv
import json
import statistics
import subprocess
import tempfile
import time
from collections import Counter, defaultdict
from contextlib import nullcontext, suppress
from pathlib import Path

import numpy as np
import psutil
from sklearn.metrics import average_precision_score, roc_auc_score

from benchmarks.mirflickr import DEFAULT_FOLDER
from tests.service import Service, eventually


def timed_index(service, *arguments):
    """The summary of `tagrel index`, with the most memory that one of its workers held."""
    peak = 0
    with service.popen("index", *arguments, "--json", stdout=subprocess.PIPE) as process:
        while process.poll() is None:
            with suppress(psutil.Error):
                peak = max([peak, *(child.memory_info().rss for child in psutil.Process(process.pid).children())])
            time.sleep(0.25)
        summary = json.load(process.stdout)
    return {"seconds": summary["seconds"], "trained": summary["trained"], "worker_peak_mb": peak >> 20}


def read_tags(data, part):
    tags = defaultdict(set)
    with (data / f"{part}-tags.csv").open(encoding="utf-8") as file:
        for row in csv.DictReader(file):
            tags[f"{part}/{row['image']}"].add(row["tag"])
    return tags


def read_truth(data, part):
    with (data / f"{part}-truth.csv").open(encoding="utf-8") as file:
        rows = csv.DictReader(file)
        return {(f"{part}/{row['image']}", tag): row[tag] == "1" for row in rows for tag in rows.fieldnames[1:]}


def per_concept(measure, values, truth):
    """The mean of a measure over the concepts that have both true and false pairs among `values`."""
    by_tag = defaultdict(list)
    for pair in values.keys() & truth.keys():
        by_tag[pair[1]].append((truth[pair], values[pair]))
    both = [pairs for pairs in by_tag.values() if len({label for label, _ in pairs}) == 2]
    return statistics.mean(measure(*zip(*pairs, strict=True)) for pairs in both)


def chosen_tags(service):
    chosen = defaultdict(set)
    for key, tag in service.sql("select image_key, tag from tagrel.annotations where image_key like 'uploads/%'"):
        chosen[key].add(tag)
    return chosen


def against_own_tags(chosen, written, common):
    wanted = {key: tags & common for key, tags in written.items() if tags & common}
    given = {key: chosen[key] & common for key in wanted}
    hits = Counter(tag for key in wanted for tag in wanted[key] & given[key])
    offered, owed = (Counter(tag for tags in side.values() for tag in tags) for side in (given, wanted))
    precision, recall = (np.mean([hits[tag] / max(side[tag], 1) for tag in common]) for side in (offered, owed))
    counts = [len(tags) for tags in given.values()]
    return {
        "mf_samples": np.mean([2 * len(wanted[k] & given[k]) / (len(wanted[k]) + len(given[k])) for k in wanted]),
        "f1_of_mean_precision_and_recall": 2 * precision * recall / (precision + recall),
        "mean_k": np.mean(counts),
        "deviation_of_k": np.std(counts),
    }


def quality(service, data):
    truth, known_truth = read_truth(data, "uploads"), read_truth(data, "collection")
    owner_tags = read_tags(data, "collection")
    exported = service.table("export", "scores", "--tag", *sorted({tag for _, tag in truth}))
    scores, chances = ({(r["image"], r["tag"]): float(r[f]) for r in exported} for f in ("score", "probability"))
    held_out = service.sql(
        """
        select key, tag, score from tagrel.held_out_scores
        join tagrel._active_models using (model_id) join tagrel.images on id = image_id
        """
    )
    fair = scores | {(key, tag): score for key, tag, score in held_out}
    carried = [pair for pair in known_truth if pair[1] in owner_tags[pair[0]]]
    suspects = set(service.sql("select image_key, tag from tagrel.suspect_tags")) & set(carried)
    wrong = {pair for pair in carried if not known_truth[pair]}
    common = {tag for tag, count in Counter(t for tags in owner_tags.values() for t in tags).items() if count >= 20}
    chosen, written = chosen_tags(service), read_tags(data, "uploads")
    figures = {
        "uploads_map": per_concept(average_precision_score, scores, truth),
        "tagged_map": per_concept(average_precision_score, {pair: fair[pair] for pair in carried}, known_truth),
        "tagged_auc": per_concept(roc_auc_score, {pair: fair[pair] for pair in carried}, known_truth),
        "suspects_that_are_wrong": len(suspects & wrong) / max(len(suspects), 1),
        "wrong_tags_that_are_suspects": len(suspects & wrong) / len(wrong),
        **against_own_tags(chosen, written, common),
        "precision_on_concepts": np.mean([true for (key, tag), true in truth.items() if tag in chosen[key]]),
        **{
            f"true_at_{low}_to_{high}": np.mean([true for pair, true in truth.items() if low <= chances[pair] <= high])
            for low, high in ((0.3, 0.5), (0.5, 0.7), (0.8, 1.0))
        },
        "score_rows_per_image": service.value("select count(*) / count(distinct image_id)::float8 from tagrel.scores"),
    }
    service.configure(selector="top-k")
    service.run("wait")
    figures["mf_samples_of_top_5"] = against_own_tags(chosen_tags(service), written, common)["mf_samples"]
    service.configure(selector="expected-f")
    service.run("wait")
    return {name: round(float(figure), 3) for name, figure in figures.items()}


def upload_seconds(service, data, given_vectors, count=15):
    """The median time from a commit to its annotations, with warm workers."""
    times = []
    copy = "insert into tagrel.user_vectors select :key, vector from tagrel.user_vectors where image_key = :source"
    done = "select from tagrel.image_status where image_key = :key and state = 'done'"
    with service.running("worker"):
        for number, photo in enumerate(sorted((data / "uploads").iterdir())[: count + 3]):
            key = f"timed/{number}"
            insert = "insert into tagrel.images (key, content) values (:key, :content);" + copy * given_vectors
            service.sql(insert, key=key, content=photo.read_bytes(), source=f"uploads/{photo.name}")
            started = time.monotonic()
            eventually(lambda: service.sql(done, key=key))  # noqa: B023
            times.append(time.monotonic() - started)
            time.sleep(0.5)
    service.sql("delete from tagrel.images where key like 'timed/%'")
    return round(statistics.median(times[3:]), 2)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", nargs="?", type=Path, default=DEFAULT_FOLDER)
    parser.add_argument("--given-vectors", action="store_true", help="pass the DINOv2 reference vectors as --vectors")
    parser.add_argument("--home", type=Path)
    arguments = parser.parse_args()
    data = arguments.data.resolve()
    with tempfile.TemporaryDirectory() as scratch:
        service = Service((arguments.home or Path(scratch)).resolve())
        with nullcontext() if arguments.home else service:
            for part, flags in (("collection", ["--tags", data / "collection-tags.csv"]), ("uploads", [])):
                flags += ["--vectors", data / f"{part}-vectors.npz"] * arguments.given_vectors
                print(part, json.dumps(timed_index(service, data / part, *flags)), flush=True)
            print("upload_seconds", upload_seconds(service, data, arguments.given_vectors), flush=True)
            print(json.dumps(quality(service, data), indent=1))


if __name__ == "__main__":
    main()
