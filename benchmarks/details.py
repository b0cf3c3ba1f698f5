"""Teaching by pointing, and searching by a detail.

python -m benchmarks.details [DATA] [--only pointing objects recall museum scale] [--whole]

The boxes are simulated: a reviewer is taken to draw COCO's own box around the largest object of a kind. The search's
constants were chosen on the objects' collection, and it is measured on their uploads. The museum is cut to the 1,000
works that `benchmarks.regions` describes unless --whole is given, and a crop's shortlist is cut in proportion.
"""

import argparse
import io
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from unittest.mock import patch

import numpy as np
import psutil
from PIL import Image
from scipy import sparse

from benchmarks import extracted, labelled, regions
from benchmarks.measures import share
from benchmarks.runs import print_table
from tagrel_index.features.decoding import decode, preview_bytes
from tagrel_index.learning.recipe import Recipe
from tagrel_index.learning.scorers.calibration import average_precision
from tagrel_index.learning.training import learn_tag
from tagrel_index.pipeline import directions
from tagrel_index.scoring.nearest import Nearest, SketchedRange
from tagrel_index.scoring.scorer import Scorer
from tagrel_index.scoring.sought import Detail, Sought
from tagrel_index.store.database.connection import array_literal, autocommit, call, run, value
from tagrel_index.store.database.schema import open_database
from tagrel_index.store.inputs import descriptions, feature_sets, sketches, vectors, windows
from tagrel_index.store.search.searches import Query, find
from tests.service import Service

EXAMPLES, CROPS, MUSEUM_WORKS, COPIES_AT_SCALE = 5, 60, 3000, 26
READ_FOR_A_RESULT = (10, 25, 50, 100)


def largest(boxes):
    return boxes[regions.area(boxes).argmax()].tolist()


def pointing(folder, _):
    """Each tag starts from the same five images, in a collection that has no other evidence."""
    data, upload_windows, _ = regions.described(folder / "objects", regions.WITH, (None, None))
    boxes = regions.true_boxes(folder / "objects", regions.chosen_paths(folder / "objects", "collection", None))
    rng, judgments, drawn = np.random.default_rng(0), sparse.lil_array(data.truth.shape, dtype=np.float32), {}
    for tag, shown in enumerate(data.truth.T):
        rows = rng.permutation([row for row in np.flatnonzero(shown).tolist() if (row, tag) in boxes])[:EXAMPLES]
        judgments[rows, tag] = 1
        drawn[tag] = {row: largest(boxes[row, tag]) for row in rows.tolist()}

    def precisions(**given):
        collection = replace(data.collection, evidence={}, judgments=judgments.tocsc(), **given)
        models = [learn_tag(collection, tag, Recipe()).model for tag in drawn]
        scores = Scorer(models).score(data.uploads, windows=upload_windows).score
        return np.array([average_precision(scores[:, tag], data.uploads_truth[:, tag]) for tag in drawn])

    rows = []
    for label, names in [("a private word", None), ("a word that the model reads", data.collection.names)]:
        ticks, pointed = precisions(names=names), precisions(names=names, boxes=drawn)
        rows.append([label, ticks.mean(), pointed.mean(), f"{(pointed > ticks).sum()} of {len(ticks)}"])
    print_table("mAP on the uploads", ["the tag's name is", "five ticks", "five boxes", "boxes are ahead in"], rows)


@contextmanager
def searchable(paths, matrix, seen):
    """A database of pictures that are described already. An image's key is its place, and `paths` may be none."""
    with tempfile.TemporaryDirectory() as home:
        Path(home).chmod(0o711)
        with Service(Path(home)) as service:
            open_database(service.settings).dispose()
            with service.engine.begin() as db:
                feature_sets.create(db, regions.WITH, extracted.features(regions.WITH).identity, "active")
                set_id, ids = feature_sets.active(db).id, list(range(1, len(matrix) + 1))
                feature_sets.fix(db, set_id, "width", matrix.shape[1])
                run(db, "alter table tagrel.images disable trigger follow_insert")
                run(db, "insert into tagrel.images (key) select unnest(:ids) - 1", ids=ids)
                previews = [preview_bytes(decode(path.read_bytes())) for path in paths] or [None] * len(ids)
                descriptions.write(db, {id_: descriptions.Description(None, previews[id_ - 1]) for id_ in ids})
                vectors.write(db, set_id, dict(zip(ids, matrix, strict=True)))
                windows.write(db, set_id, dict(zip(ids, seen, strict=True)))
            service.settle()
            with autocommit(service.engine) as db:
                db.exec_driver_sql("vacuum analyze")
                yield service.bench, db


def objects(folder, _):
    folder, paths = folder / "objects", regions.chosen_paths(folder / "objects", "uploads", None)
    boxes, tags = regions.true_boxes(folder, paths), extracted.spellings(folder)
    texts, rng = extracted.text_vectors(regions.WITHOUT, tags), np.random.default_rng(0)
    figures = {}

    def measure(label, query, tag, own=None):
        """The average precision within the best 100, and whether each true result's box has its centre on the thing."""
        found = [row for row in find(db, query, 100) if row.image_key != str(own)]
        true = np.array([(int(row.image_key), tag) in boxes for row in found])
        wanted = sum(pair[1] == tag and pair[0] != own for pair in boxes)
        precisions, hits = figures.setdefault(label, ([], []))
        precisions.append((true.cumsum() / np.arange(1, len(true) + 1))[true].sum() / min(wanted, 100))
        for row in (row for row, is_true in zip(found[:10], true, strict=False) if is_true and row.box):
            things, centre = boxes[int(row.image_key), tag], np.add(row.box[:2], row.box[2:]) / 2
            hits.append(((things[:, :2] <= centre) & (centre <= things[:, 2:])).all(axis=1).any())

    with searchable([], *regions.looked(paths)) as (bench, db):
        for tag, text in enumerate(texts / np.linalg.norm(texts, axis=1, keepdims=True)):
            phrase = Query(phrase_vector=(text * np.sqrt(2)).tolist())
            measure("a phrase, on whole pictures", phrase, tag)
            weights = directions.on_windows(bench, db, phrase.phrase_vector, None)
            measure("a phrase", phrase._replace(window_weights=weights), tag)
            own = int(rng.choice([row for row, other in boxes if other == tag]))
            measure("likeness to a whole picture that has the thing", Query(like_image=str(own)), tag, own)
            measure("a box around it", Query(like_image=str(own), like_box=largest(boxes[own, tag])), tag, own)
    rows = [[label, np.mean(found), share(hits) if hits else np.nan] for label, (found, hits) in figures.items()]
    print_table("Searching the uploads", ["by", "mAP of the best 100", "boxes on the thing, in the best 10"], rows)


def recall(folder, _):
    """Workers read the windows of only the images that their whole sketches rank first. This shows what that loses."""
    folder = folder / "objects"
    parts = [regions.chosen_paths(folder, part, None) for part in regions.PARTS]
    matrix, seen = map(np.concatenate, zip(*map(regions.looked, parts), strict=True))
    boxes, rng = regions.true_boxes(folder, parts[0]), np.random.default_rng(0)
    texts = extracted.text_vectors(regions.WITHOUT, extracted.spellings(folder))
    recalls = {"a phrase": [], "a box": []}

    def measure(label, own=None, vector=None, weights=None, box=None):
        sql = "select direction, detail::text[], whole_share from tagrel._sought(null, %s, %s, null, %s, %s)"
        direction, planes, whole_share = db.exec_driver_sql(sql, (own, *map(as_reals, (vector, box, weights)))).one()
        detail = Detail(np.array([list(plane) for plane in planes]) == "1", call(db, "_detail_reach"), whole_share)
        best, *found = (
            [row for row in nearest.find(Sought(np.array(direction), detail), 11, read).ids if str(row) != own][:10]
            for read in (len(matrix), *(10 * each for each in READ_FOR_A_RESULT))
        )
        recalls[label].append([np.isin(best, own_best).mean() for own_best in found])

    def as_reals(numbers):
        return numbers and array_literal(numbers)

    with searchable([], matrix, seen) as (bench, db):
        frame = sketches.frame(db, feature_sets.active(db).id)
        ranges = [SketchedRange(1, np.arange(len(matrix)), matrix, seen, frame)]
        nearest = Nearest(ranges, frame, ThreadPoolExecutor(1), 1)
        for tag, text in enumerate(texts / np.linalg.norm(texts, axis=1, keepdims=True)):
            vector = (text * np.sqrt(2)).tolist()
            measure("a phrase", vector=vector, weights=directions.on_windows(bench, db, vector, None))
            own = int(rng.choice([row for row, other in boxes if other == tag]))
            measure("a box", str(own), box=largest(boxes[own, tag]))
    rows = [[label, *np.mean(found, axis=0)] for label, found in recalls.items()]
    title = f"Recall of the best 10 of {len(matrix):,}, by the images that are read for each result"
    print_table(title, ["by", *map(str, READ_FOR_A_RESULT)], rows)


def museum(folder, whole):
    sizes = (None, None) if whole else regions.SIZES["museum"]
    parts = [regions.chosen_paths(folder / "museum", *part) for part in zip(regions.PARTS, sizes, strict=True)]
    paths, looks = [*parts[0], *parts[1]], [regions.looked(part) for part in parts]
    rng, places, shortlist = np.random.default_rng(1), [], directions.LOOKED_THROUGH * len(paths) // MUSEUM_WORKS
    with searchable(paths, *map(np.concatenate, zip(*looks, strict=True))) as (bench, db):
        for number, source in enumerate(rng.permutation(len(parts[0]))[:CROPS].tolist()):
            # Half are cells of a 3 x 3 grid, and half lie anywhere. Each is saved again as a JPEG.
            corner = rng.integers(3, size=2) if number % 2 else rng.uniform(0, 2, 2)
            picture, content = Image.open(paths[source]).convert("RGB"), io.BytesIO()
            picture.crop((np.r_[corner, corner + 1] / 3 * (picture.size * 2)).tolist()).save(content, "JPEG")
            crop = decode(content.getvalue())
            vector = directions.of_picture(bench, db, crop)
            by_windows = Query(like_vector=vector, window_weights=directions.on_windows(bench, db, None, vector))
            with patch.object(directions, "LOOKED_THROUGH", shortlist):
                sources = directions.sources_of(db, crop, vector, by_windows.window_weights)
            queries = Query(like_vector=vector), by_windows, by_windows._replace(sources=sources)
            places.append([str(source) in [row.image_key for row in find(db, query, 10)] for query in queries])
    labels = "by whole pictures", "by windows too", "by pixels too"
    title = f"{CROPS} ninths, among {len(paths):,} works"
    print_table(title, ["", "source in the best ten"], zip(labels, np.mean(places, axis=0), strict=True))


def scale(folder, _):
    """The server's processor time for the best 20. The large collection is simulated, by repeating the small one."""
    matrix, seen = regions.looked(regions.chosen_paths(folder / "objects", "uploads", None))
    rows = []
    for copies in (1, COPIES_AT_SCALE):
        with searchable([], np.tile(matrix, (copies, 1)), np.tile(seen, copies)) as (_, db):
            server, seconds = psutil.Process(value(db, "select pg_backend_pid()")), []
            for box in (None, [0.3, 0.3, 0.6, 0.6]):
                started = sum(server.cpu_times()[:2])
                for image in range(5):
                    find(db, Query(like_image=str(image), like_box=box))
                seconds.append((sum(server.cpu_times()[:2]) - started) / 5)
        rows.append([f"{copies * len(matrix):,}", *seconds])
    print_table("Seconds for a search", ["images", "by likeness", "by a box"], rows)


def main():
    measures = {measure.__name__: measure for measure in (pointing, objects, recall, museum, scale)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", nargs="?", type=Path, default=labelled.DEFAULT_FOLDER)
    parser.add_argument("--only", nargs="+", choices=measures, default=list(measures))
    parser.add_argument("--whole", action="store_true")
    arguments = parser.parse_args()
    for name in arguments.only:
        measures[name](arguments.folder.resolve(), arguments.whole)


if __name__ == "__main__":
    main()
