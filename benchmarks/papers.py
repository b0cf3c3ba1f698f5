"""Both papers' tables on the MIRFLICKR photos, and what judgments and extra sources do for the default recipe.

Models learn from the 12,000 photos of the collection and are measured on the 3,000 uploads. The data set has no
clicks or search ranks: those are simulated from the collection's truth. Prints Markdown.
"""

import argparse
import hashlib
import json
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
from scipy import sparse

from benchmarks import mirflickr
from tagrel_index.annotation.selection import SELECTORS
from tagrel_index.evaluation.evaluate import ablation_2013, evaluate, runs_2014
from tagrel_index.evaluation.report import html_report
from tagrel_index.evaluation.retraining import relearn
from tagrel_index.evaluation.trial import Split, Trial
from tagrel_index.evidence.collection import owner_evidence
from tagrel_index.evidence.neighbours import NeighbourIndex, neighbour_rows
from tagrel_index.evidence.queries import click_relevance, search_relevance
from tagrel_index.features.decoding import decode
from tagrel_index.features.sets import feature_set
from tagrel_index.learning.recipe import PRESETS
from tagrel_index.scoring.grid import Grid
from tagrel_index.simulation.logs import simulate_clicks, simulate_searches

CACHE = Path(tempfile.gettempdir()) / "tagrel-benchmarks"
JUDGED = 1000
RUN_ROUNDS = 5  # of the 2014 paper's 10, which halves the longest part

# Social20 and NUS-WIDE, in the order of our rows.
PUBLISHED_ABLATION = [
    (0.680, 0.572), (0.694, 0.582), (0.667, 0.569), (0.734, 0.604),
    (0.781, 0.624), (0.794, 0.633), (0.781, 0.636), (0.817, 0.655),
]  # fmt: skip
PUBLISHED_METHODS = {
    "tag position": (0.565, 0.560),
    "tag ranking": (0.643, 0.575),
    "semantic field": (0.647, 0.577),
    "neighbour voting": (0.772, 0.617),
    "linear SVM": (0.680, 0.572),
    "2013 recipe": (0.817, 0.655),
}
# MF-samples, MF-concepts and MAP-samples of runs 1 to 8.
PUBLISHED_RUNS = [
    (0.280, 0.241, 0.302), (0.278, 0.241, 0.302), (0.279, 0.240, 0.302), (0.219, 0.219, 0.302),
    (0.311, 0.250, 0.275), (0.290, 0.252, 0.275), (0.293, 0.253, 0.275), (0.206, 0.215, 0.275),
]  # fmt: skip
ANNOTATION = ("mf_samples", "mf_concepts", "map_samples")


def load(folder, name, images=None):
    """The photos under one feature set: the reference vectors of a deep one, or dense SIFT extracted here."""
    if not name.startswith("sift"):
        return mirflickr.load(folder, name, images, scenes=name == "siglip+dinov2")
    data = mirflickr.load(folder, "dinov2", images)
    features = feature_set(name, None, CACHE)
    paths = [folder / "collection" / key for key in data.known.keys]
    paths += [folder / "uploads" / key for key in data.uploads.keys]
    cached = CACHE / f"{features.identity}-{hashlib.sha256(str([p.name for p in paths]).encode()).hexdigest()[:8]}.npz"
    if not cached.exists():
        progress(f"Extracting {name} from {len(paths):,} photos")
        codebook = features.learn_codebook(decode(path.read_bytes()) for path in paths)
        found = [sparse.csr_array(features.describe(decode(path.read_bytes()), codebook)[None]) for path in paths]
        sparse.save_npz(cached, sparse.vstack(found))
    known, uploads = np.split(sparse.load_npz(cached).toarray(), [len(data.known.keys)])
    data.known.vectors, data.uploads.vectors = known, uploads
    neighbours, grid = mirflickr.cached_neighbours(known), Grid.fit(known, histograms=True)
    data.collection = replace(data.collection, vectors=known, histograms=True, neighbours=neighbours, grid=grid)
    return data


def default_recipe(collection):
    return replace(PRESETS["guarded"], kernel="intersection" if collection.histograms else "linear")


def trial_of(data, collection, uploads_tagged=False):
    """The default recipe, trained on `collection` and tried on the uploads."""
    rows = len(collection.vectors) + np.arange(len(data.uploads.keys))
    recipe = default_recipe(collection)
    scores, profiles = relearn(Split(collection, rows, data.uploads.vectors), data.columns, recipe)
    both = with_uploads(data, collection, uploads_tagged)
    truth = data.uploads.truth.astype(np.int8)
    return Trial(
        concepts=data.concepts, truth=truth, scores=scores, profiles=profiles, collection=both, rows=rows, recipe=recipe
    )


def with_uploads(data, collection, uploads_tagged=False):
    """The collection, followed by the uploads.

    With `uploads_tagged` the uploads bring their owners' tags, which the 2013 protocol ranks, and get neighbours in
    the collection. They stay outside its sample, so they neither vote nor train anything.
    """
    known, uploads = len(collection.vectors), data.uploads
    rows = known + np.arange(len(uploads.keys))

    def extended(matrix, more=None):
        return sparse.vstack([matrix, sparse.csc_array((len(rows), matrix.shape[1])) if more is None else more])

    vectors = np.vstack([collection.vectors, uploads.vectors])
    evidence = {source: extended(matrix) for source, matrix in collection.evidence.items()}
    neighbours = np.pad(collection.neighbours, ((0, len(rows)), (0, 0)), constant_values=-1)
    if uploads_tagged:
        evidence["owner"] = extended(collection.evidence["owner"], owner_evidence(uploads.tags, collection.tags))
        index = NeighbourIndex()
        index.sync(np.arange(known), np.zeros(known), lambda ids: vectors[ids])
        neighbours = neighbour_rows(index, np.arange(len(vectors)), vectors, neighbours.shape[1])
    return replace(
        collection,
        vectors=vectors,
        evidence=evidence,
        judgments=None if collection.judgments is None else extended(collection.judgments),
        sampled=np.arange(len(vectors)) < known,
        neighbours=neighbours,
    )


def judgments(data, step=1):
    """The truth of the collection's first photos, for every `step`-th concept."""
    matrix = sparse.lil_array((len(data.known.keys), len(data.collection.tags)))
    matrix[:JUDGED, data.columns[::step]] = np.where(data.known.truth[:JUDGED, ::step], 1, -1)
    return matrix


def simulated_sources(data, noise=False):
    """Search and click evidence. With `noise` the logs are those of shuffled photos, and say nothing of these."""
    shown = np.random.default_rng(0).permutation(data.known.truth) if noise else data.known.truth
    truth = {str(row): set(np.compress(true, data.concepts).tolist()) for row, true in enumerate(shown)}
    logs = {"search": (simulate_searches(truth), search_relevance), "click": (simulate_clicks(truth), click_relevance)}
    sources = {}
    for source, (log, relevance) in logs.items():
        sources[source] = sparse.lil_array((len(truth), len(data.collection.tags)))
        for concept, tag in zip(data.concepts, data.columns, strict=True):
            for image, value in relevance(log, concept).items():
                sources[source][int(image), tag] = value
    return sources


def progress(step, *_):
    print(f"{time.process_time():5.0f} s  {step}", file=sys.stderr, flush=True)


def show(title, header, rows):
    print(f"\n### {title}\n")
    for row in [header, ["---"] * len(header), *rows]:
        print("| " + " | ".join(f"{cell:.3f}" if isinstance(cell, float) else str(cell) for cell in row) + " |")
    sys.stdout.flush()


def marked(row, measure):
    """The figure, with an arrow when the paired 95% interval of its gain over the reference row excludes 0."""
    if not row[measure]:
        return ""
    gain = row["gain"][measure]
    return f"{row[measure]['value']:.3f}" + " ↑" * (gain["low"] > 0) + " ↓" * (gain["high"] < 0)


def papers(folder, names, output):
    results = {}
    for name in names:
        data = load(folder, name)
        progress(f"{name}: the default recipe")
        trial = trial_of(data, data.collection, uploads_tagged=True)
        result = evaluate(trial, baselines=True, progress=progress) | {"ablation": ablation_2013(trial, progress)}
        evidence = data.collection.evidence | simulated_sources(data)
        logged = replace(data.collection, evidence=evidence, judgments=judgments(data, step=2))
        trial = replace(trial, collection=with_uploads(data, logged))
        results[name] = result | {"runs": runs_2014(trial, progress, replace(PRESETS["paper2014"], rounds=RUN_ROUNDS))}
        results[name]["warnings"].append("The clicks and search ranks behind the eight runs are simulated.")
        if output:
            output.mkdir(parents=True, exist_ok=True)
            (output / f"{name}.json").write_text(json.dumps(results[name]), encoding="utf-8")
            (output / f"{name}.html").write_text(html_report(results[name]), encoding="utf-8")

    def ours(table, measures):
        for rows in zip(*(result[table] for result in results.values()), strict=True):
            yield rows[0], [[marked(row, measure) for measure in measures] for row in rows]

    ranking = ("map_tagged", "map")
    header = ["Social20", "NUS-WIDE", *(f"{name}, {images}" for name in names for images in ("tagged", "all"))]
    rows = [
        [
            row["kernel"],
            *("relevant" if row[f"relevant_{kind}"] else "random" for kind in ("positives", "negatives")),
            *published,
            *np.concatenate(cells),
        ]
        for (row, cells), published in zip(ours("ablation", ranking), PUBLISHED_ABLATION, strict=True)
    ]
    show("2013, Table 2: mAP", ["kernel", "positives", "negatives", *header], rows)
    rows = [
        [row["method"], *PUBLISHED_METHODS.get(row["method"], ("", "")), *np.concatenate(cells)]
        for row, cells in ours("baselines", ranking)
    ]
    show("2013, Table 3: mAP", ["method", *header], rows)
    rows = [
        [row["run"], row["fusion"], row["selector"], " / ".join(f"{v:.3f}" for v in published), *map(" / ".join, cells)]
        for (row, cells), published in zip(ours("runs", ANNOTATION), PUBLISHED_RUNS, strict=True)
    ]
    title = "2014, Table 2: MF-samples / MF-concepts / MAP-samples (simulated logs)"
    show(title, ["run", "fusion", "selector", "ImageCLEF", *names], rows)


def selection(folder, names):
    cells = {}
    for name in names:
        data = load(folder, name)
        for judged, step in (("18", 1), ("9", 2)):
            progress(f"{name}: {judged} judged concepts")
            trial = trial_of(data, replace(data.collection, judgments=judgments(data, step)))
            for selector in SELECTORS:
                result = evaluate(replace(trial, selection={"selector": selector}))
                cells.setdefault((judged, selector), []).append(
                    f"{result['mf_samples']:.3f} / {result['mf_concepts']:.3f}"
                )
    title = f"MF-samples / MF-concepts with {JUDGED:,} judged photos"
    show(title, ["judged concepts", "selector", *names], [[*key, *values] for key, values in cells.items()])


def fusion(folder, names):
    cells = {}
    for name in names:
        data = load(folder, name)
        noise = {f"noise {source}": matrix for source, matrix in simulated_sources(data, noise=True).items()}
        sources = data.collection.evidence | simulated_sources(data) | noise
        for chosen in (
            ["owner"],
            ["search"],
            ["click"],
            ["owner", "search", "click"],
            ["owner", "noise click"],
        ):
            progress(f"{name}: {', '.join(chosen)}")
            evidence = {source.removeprefix("noise "): sources[source] for source in chosen}
            result = evaluate(trial_of(data, replace(data.collection, evidence=evidence)))
            cells.setdefault(" + ".join(chosen), []).append(result["map"])
    show("mAP by source, with no judgments (simulated logs)", ["sources", *names], [[k, *v] for k, v in cells.items()])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", type=Path, default=mirflickr.DEFAULT_FOLDER)
    parser.add_argument("--only", choices=["papers", "selection", "fusion"])
    parser.add_argument("--features", nargs="+", help="in place of each part's own feature sets")
    parser.add_argument("--output", type=Path, help="a folder for the papers' results as JSON and HTML, with intervals")
    arguments = parser.parse_args()
    if arguments.only in (None, "papers"):
        papers(arguments.folder, arguments.features or ["sift2013", "dinov2"], arguments.output)
    for part in (selection, fusion):
        if arguments.only in (None, part.__name__):
            part(arguments.folder, arguments.features or ["siglip+dinov2"])
    progress("Done")


if __name__ == "__main__":
    main()
