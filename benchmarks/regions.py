"""What windows gain over one vector of the whole picture, and what they cost.

python -m benchmarks.regions [DATA] [--only objects museum ...] [--whole]

The constants were chosen by held-out scores against the written tags of the objects' collection. The uploads and the
boxes only measure. Describing a photo takes a fifth of a second, so the other collections are cut to a fixed random
part unless --whole is given. `python -m benchmarks.speed --only windows looking` has the times.
"""

import argparse
import csv
import time
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import numpy as np

from benchmarks import extracted, labelled, mirflickr
from benchmarks.measures import BANDS, mean_ap, share
from benchmarks.predictions import learn
from benchmarks.runs import print_table
from tagrel_index.annotation.selection import select
from tagrel_index.evidence.fields import name_text
from tagrel_index.features.decoding import decode
from tagrel_index.features.extractor import Places
from tagrel_index.features.extractors.regions import Regions, graph_inputs, patch_grid
from tagrel_index.learning.recipe import Recipe
from tagrel_index.learning.scorers.calibration import average_precision
from tagrel_index.scoring.scorer import Scorer
from tagrel_index.scoring.signs import SignWeights
from tagrel_index.scoring.windows import BITS, WINDOWS, fractions, unpacked

WITH, WITHOUT = "regions", "siglip2+dinov2"
PARTS = ("collection", "uploads")
SIZES = {"objects": (None, None), "museum": (700, 300), "grocery": (750, 350), "aerial": (450, 250)}
SMALL = 0.01  # of the picture's area
LOOKED = np.dtype([("vector", np.float32, (Regions.width,)), ("windows", WINDOWS)])
_AT_ONCE = 50


def looked(paths):
    features = extracted.features(WITH)

    def piece(own):
        key = repr((features.identity, [path.parts[-3:] for path in own])).encode()
        return mirflickr.cached(key, lambda: np.array([features.look(decode(p.read_bytes())) for p in own], LOOKED))

    found = np.concatenate([piece(paths[start : start + _AT_ONCE]) for start in range(0, len(paths), _AT_ONCE)])
    return np.ascontiguousarray(found["vector"]), np.ascontiguousarray(found["windows"])


def chosen_paths(folder, part, count):
    every = sorted((folder / part).iterdir())
    return [every[place] for place in np.sort(np.random.default_rng(0).permutation(len(every))[:count])]


def described(folder, features, sizes):
    """The data set under these features, its uploads' windows, and the uploads' paths."""
    data, paths, rows, seen = labelled.load(folder.parent, folder.name), {}, {}, {}
    for part, count in zip(PARTS, sizes, strict=True):
        every, paths[part] = extracted.paths_of(folder, part), chosen_paths(folder, part, count)
        rows[part] = np.array([every.index(path) for path in paths[part]])
        if features == WITH:
            seen[part] = looked(paths[part])
        else:
            halves = [extracted.image_vectors(extractor, paths[part]) for extractor in features.split("+")]
            seen[part] = np.hstack(halves) / np.float32(np.sqrt(2)), None
    in_a_field = {place for field in data.fields for place in field}
    spelled = enumerate(extracted.spellings(folder))
    names = extracted.names_of(WITHOUT, [name_text(tag, "subject" if n in in_a_field else None) for n, tag in spelled])
    collection = replace(
        data.collection,
        vectors=seen["collection"][0],
        windows=seen["collection"][1],
        evidence={"owner": data.collection.evidence["owner"][rows["collection"]]},
        neighbours=mirflickr.cached_neighbours(seen["collection"][0]),
        names=replace(names, window_axes=extracted.features(features).window_axes),
    )
    truths = {"truth": data.truth[rows["collection"]], "uploads_truth": data.uploads_truth[rows["uploads"]]}
    return (
        replace(data, collection=collection, uploads=seen["uploads"][0], **truths),
        seen["uploads"][1],
        paths["uploads"],
    )


def measure(folder, features, sizes):
    data, windows, paths = described(folder, features, sizes)
    started = time.process_time()
    models = [tag.model for tag in learn(data, Recipe())]
    seconds = (time.process_time() - started) / len(models)
    scores, truth = Scorer(models).score(data.uploads, windows=windows), data.uploads_truth
    present, probability = truth.any(axis=0), scores.probability
    bands = [(probability > low) & (probability <= high) for low, high in BANDS]
    figures = {
        "mAP on the uploads": mean_ap(scores.score[:, present], truth[:, present]),
        "Brier score, times 100": 100 * np.square(probability - truth).mean(),
        "worst gap between a band's probability and its share of true pairs": max(
            abs(probability[band].mean() - truth[band].mean()) for band in bands if band.sum() >= 30
        ),
        "share of the tags whose models keep windows": share([model.has_windows for model in models]),
        "seconds to learn a tag": seconds,
    }
    if folder.name == "objects":
        figures |= objects_figures(data, windows, true_boxes(folder, paths), models, scores)
    return figures


def true_boxes(folder, paths):
    """By (upload, tag), an array (objects, 4)."""
    rows, columns = {path.name: row for row, path in enumerate(paths)}, extracted.spellings(folder)
    boxes = defaultdict(list)
    with (folder / "boxes.csv").open(encoding="utf-8") as file:
        for image, tag, *box in list(csv.reader(file))[1:]:
            if image in rows and tag in columns:
                boxes[rows[image], columns.index(tag)].append([*map(float, box)])
    return {pair: np.array(own) for pair, own in boxes.items()}


def area(boxes):
    return (boxes[..., 2:] - boxes[..., :2]).clip(min=0).prod(axis=-1)


def objects_figures(data, windows, boxes, models, scores):
    truth, names = data.uploads_truth, data.collection.names
    is_small = np.zeros_like(truth)
    for pair, own in boxes.items():
        is_small[pair] = area(own).max() < SMALL
    kept = is_small | ~truth
    small = [
        average_precision(scores.score[kept[:, tag], tag], truth[kept[:, tag], tag])
        for tag in np.flatnonzero(is_small.any(axis=0))
    ]
    by_name = data.uploads @ names.vectors.T
    if windows is not None:
        weights = names.vectors @ names.window_axes
        spread = (unpacked(data.collection.windows["signs"][::10]).reshape(-1, BITS) @ weights.T).std(axis=0)
        by_name = SignWeights(2 * weights / spread[:, None]).pooled(windows)[0]
    nameless = replace(data, collection=replace(data.collection, evidence={}))
    untaught = Scorer([tag.model for tag in learn(nameless, Recipe())]).score(data.uploads, windows=windows)
    figures = {
        "objects under 1% of the picture, against pictures without the object": np.mean(small),
        "from the names alone, by the bare cosine": mean_ap(by_name, truth),
        "from the names alone, by tagrel's models": mean_ap(untaught.score, truth),
    }
    if windows is None:
        return figures
    packed = np.where(scores.box == 0, 0xFFFF, scores.box)  # no box stands for the whole picture
    shown = fractions(packed.astype(">i4").view(np.uint8).reshape(*truth.shape, 4))
    chosen = select(scores, [model.profile for model in models])
    annotated = [(row, tag) for row, tags in enumerate(chosen) for tag in tags.tolist() if (row, tag) in boxes]

    def is_on(pair):
        centre = (shown[pair][:2] + shown[pair][2:]) / 2
        return ((boxes[pair][:, :2] <= centre) & (centre <= boxes[pair][:, 2:])).all(axis=1).any()

    def overlap(pair):
        own, box = boxes[pair], shown[pair]
        shared = area(np.hstack([np.maximum(own, box)[:, :2], np.minimum(own, box)[:, 2:]]))
        return (shared / (area(own) + area(box) - shared)).max()

    return figures | {
        "true annotations whose box has its centre on the object": share([*map(is_on, annotated)]),
        "the same, of all true pairs": share([*map(is_on, boxes)]),
        "true annotations' mean overlap with the object's box": np.mean([*map(overlap, annotated)]),
        "more storage for an image, in KB": WINDOWS.itemsize / 1000,
    }


def _least_seconds(*works, repeats=5):
    """Each one's best time, with the runs interleaved so that they meet the same load."""

    def seconds(work):
        started = time.process_time()
        work()
        return time.process_time() - started

    return np.min([[seconds(work) for work in works] for _ in range(repeats)], axis=0)


def windows(folder, images=256):
    """Rows for `benchmarks.speed`. The baseline's floats are unpacked beforehand, and it does not pool its products."""
    rng = np.random.default_rng(0)
    stored = np.frombuffer(rng.bytes(images * WINDOWS.itemsize), WINDOWS)
    floats = unpacked(stored["signs"]).reshape(-1, BITS)
    for count in (1, 8, 64, 512):
        weights = rng.normal(0, 0.1, (count, BITS)).astype(np.float32)
        kernel = SignWeights(weights)
        seconds = _least_seconds(lambda k=kernel: k.pooled(stored), lambda w=weights: floats @ w.T)
        yield f"an image's windows, {count} at once", "sgemm of the same shape", *seconds / images, ""


def looking(folder, count=12):
    """Rows for `benchmarks.speed`, on the objects' photos. Neither side decodes."""
    regions, whole = Regions(Places(Path.home() / ".cache" / "tagrel")), extracted.features(WITHOUT)

    def seconds(path):
        photo = decode(path.read_bytes())
        feeds = [graph_inputs(photo, *patch_grid(*photo.size), tower.patch, tower.trained) for tower in regions.towers]
        graphs = list(zip((tower.image_graph for tower in regions.towers), feeds, strict=True))
        works = lambda: regions.look(photo), lambda: whole.describe(photo), lambda: [g.run(None, f) for g, f in graphs]
        return _least_seconds(*works, repeats=2)

    ours, before, bare = np.median([*map(seconds, chosen_paths(folder.parent / "objects", "uploads", count))], axis=0)
    yield "extraction, regions", WITHOUT, ours, before, f"{ours / before:.2f} times as long"
    yield "extraction, regions", "a bare onnxruntime loop over both towers", ours, bare, ""


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", nargs="?", type=Path, default=labelled.DEFAULT_FOLDER)
    parser.add_argument("--only", nargs="+", choices=SIZES, default=list(SIZES))
    parser.add_argument("--whole", action="store_true")
    arguments = parser.parse_args()
    for name in arguments.only:
        sizes = (None, None) if arguments.whole else SIZES[name]
        before, after = (measure(arguments.folder.resolve() / name, features, sizes) for features in (WITHOUT, WITH))
        print_table(name, ["", WITHOUT, WITH], [[key, before.get(key, np.nan), after[key]] for key in after])


if __name__ == "__main__":
    main()
