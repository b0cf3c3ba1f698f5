"""The speed of the maths, each part beside its baseline in the same run. Times are CPU seconds on one core.

Vectors are simulated, except in `vocabulary` and the smaller index of `neighbours`, which use MIRFLICKR's.
"""

import time

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_predict
from sklearn.svm import SVC

from benchmarks import mirflickr
from benchmarks.simulated import World
from tagrel_index.evidence.collection import Collection
from tagrel_index.evidence.neighbours import NeighbourIndex, neighbour_count
from tagrel_index.learning.bootstrap.estimator import NegativeBootstrap
from tagrel_index.learning.recipe import Recipe
from tagrel_index.learning.training import learn_tag
from tagrel_index.scoring.grid import SEGMENTS, Grid
from tagrel_index.scoring.model import Part, Sigmoid, TagModel, TagProfile
from tagrel_index.scoring.scorer import Scorer
from tagrel_index.scoring.tables import Tables

WIDTH = 1024


def timed(work, repeats=1):
    """The least CPU time of some runs, and the last result."""
    times = []
    for _ in range(repeats):
        started = time.process_time()
        result = work()
        times.append(time.process_time() - started)
    return min(times), result


def tables(folder=None):
    """Table scoring against sgemm of the same shape, a numpy gather, and reading the bytes."""
    rng = np.random.default_rng(0)
    vectors = rng.normal(size=(1024, WIDTH)).astype(np.float32)
    grid, rows = Grid.fit(vectors, histograms=False), []
    values = rng.random((2000, WIDTH, SEGMENTS + 1), dtype=np.float32)
    for count in 256, 2000:
        packed, weights = Tables(values[:count], grid), rng.random((WIDTH, count), dtype=np.float32)
        ours = timed(lambda packed=packed: packed.score(vectors), 9)[0]
        rows.append((f"tables, {count} tags", "sgemm", ours, timed(lambda w=weights: vectors @ w, 9)[0], ""))

    def gather(some=vectors[:16], values=values[:256]):
        positions = grid.positions(some)
        segment, dimension = np.minimum(positions.astype(int), SEGMENTS - 1), np.arange(WIDTH)
        part = (positions - segment).astype(np.float32)
        return (values[:, dimension, segment] * (1 - part) + values[:, dimension, segment + 1] * part).sum(axis=2)

    rows.append(("tables, 256 tags", "numpy gather", rows[0][2], timed(gather, 3)[0] * len(vectors) / 16, ""))
    # Each run takes another image, and the baseline another stretch of memory, so that neither finds the cache warm.
    images, stretches = iter(vectors), iter(values.view(np.int32).reshape(SEGMENTS + 1, -1))
    ours = timed(lambda: [packed.score(next(images)[None]) for _ in range(10)], 5)[0] / 10
    read = timed(lambda: [next(stretches).max() for _ in range(10)], 5)[0] / 10
    return [*rows, ("one image, 2000 tags", "reading as many bytes in order", ours, read, "")]


def minima(first, second):
    return np.array([np.minimum(row, second).sum(axis=1) for row in first])


def ensemble(folder=None):
    """One tag with the intersection kernel, 500 + 500 examples and 10 rounds: training it, then scoring with it."""
    rng = np.random.default_rng(0)
    labels = np.arange(7524) < 500
    themes = rng.gamma(8, size=(2, WIDTH))
    vectors = rng.gamma(2, themes[0] + 0.1 * themes[1] * rng.random((len(labels), 1)) * (labels[:, None] + 0.5))
    vectors = (vectors / vectors.sum(axis=1, keepdims=True)).astype(np.float32)
    vectors, labels, unseen = vectors[:6500], labels[:6500], vectors[6500:]
    model = NegativeBootstrap("intersection", C=1, hard_share=1, skip_share=0, histograms=True, random_state=0)
    training = timed(lambda: model.fit(vectors, labels), 2)[0]

    # The baseline mines with its earlier SVMs through one kernel matrix, and is timed on a hundredth of the candidates.
    def fit_all():
        return [SVC(kernel=minima).fit(vectors[svm.rows], labels[svm.rows]) for svm in model.rounds_]

    fitting, machines = timed(fit_all)
    supports = [svm.rows[machine.support_] for svm, machine in zip(model.rounds_, machines, strict=True)]
    known = [vectors[np.unique(np.concatenate(supports[:count]))] for count in range(1, 10)]
    mining = timed(lambda: [minima(vectors[:50], support) for support in known])[0] * 100

    exact_time, exact = timed(lambda: np.mean([svm.decision_function(unseen[:64]) for svm in machines], axis=0))
    tag = TagModel(TagProfile("tag"), (Part(model.coef_, model.intercept_),), Sigmoid(1, 0), Sigmoid(1, 0))
    scorer = Scorer([tag], model.grid_)
    ours, scores = timed(lambda: scorer.score(unseen).score[:64, 0], 5)
    error = f"largest error {np.abs(scores - exact).max() / np.ptp(model.decision_function(vectors)):.2%} of the range"
    return [
        ("training one intersection tag", "SVC with a numpy kernel", training, fitting + mining, ""),
        ("compressed ensemble, one image", "the ten SVCs", ours / len(unseen), exact_time / 64, error),
    ]


def vocabulary(folder=mirflickr.DEFAULT_FOLDER, copies=1):
    """Every 40th tag, with three folds. Work that all tags share is counted in proportion."""
    collection = mirflickr.load(folder).collection
    if copies > 1:
        collection = enlarged(collection, copies)
    tags = np.argsort(np.diff(collection.presence.indptr))[20::40]
    first = timed(lambda: learn_tag(collection, tags[0], Recipe()))[0]
    ours = timed(lambda: [learn_tag(collection, tag, Recipe()) for tag in tags])[0] / len(tags)

    def regression(tag):
        labels, model = (
            collection.presence[:, [tag]].toarray()[:, 0],
            LogisticRegression(C=0.1, class_weight="balanced"),
        )
        cross_val_predict(model, collection.vectors, labels, cv=3, method="decision_function")
        model.fit(collection.vectors, labels)

    theirs = np.mean([timed(lambda tag=tag: regression(tag))[0] for tag in tags[3 :: 7 if copies == 1 else 14]])
    work = f"training a tag, {len(collection.vectors):,} images"
    return [(work, "logistic regression", ours + first / len(collection.tags), theirs, "")]


def enlarged(collection, copies):
    """A simulated larger collection: each photo repeated with noise, and with its own neighbours."""
    rows = np.tile(np.arange(len(collection.vectors)), copies)
    vectors, rng = collection.vectors[rows], np.random.default_rng(0)
    for block in np.split(vectors, copies):
        block += rng.standard_normal(block.shape, dtype=np.float32) * np.float32(0.3 * collection.vectors.std())
    evidence = {"owner": collection.evidence["owner"].tocsr()[rows]}
    shared = {name: getattr(collection, name) for name in ("names", "wordnet")}
    return Collection(vectors, collection.tags, evidence, neighbours=collection.neighbours[rows], **shared)


def large_vocabulary(folder=mirflickr.DEFAULT_FOLDER):
    return vocabulary(folder, copies=10)


def neighbours(folder=mirflickr.DEFAULT_FOLDER):
    """HNSW against exact search on the full vectors, at the k in use."""
    data, simulated = mirflickr.load(folder), np.vstack([block.vectors for block in World().blocks(104_000)])
    yield from _searches("photos", data.collection.vectors, data.uploads.vectors[:500])
    yield from _searches("simulated images", simulated[:100_000], simulated[-500:])


def _searches(kind, vectors, queries):
    ids, k, index = np.arange(len(vectors)), neighbour_count(len(vectors)), NeighbourIndex()
    building = timed(lambda: index.sync(ids, np.zeros_like(ids), lambda rows: vectors[rows]))[0]
    ours, found = timed(lambda: index.query(queries, k))
    lengths = (vectors**2).sum(axis=1)
    theirs, exact = timed(lambda: np.argpartition(lengths - 2 * queries @ vectors.T, k)[:, :k])
    singly = timed(lambda: [np.argpartition(lengths - 2 * query @ vectors.T, k) for query in queries[:50]])[0]
    recall = np.mean([np.isin(*pair).mean() for pair in zip(found, exact, strict=True)])
    work, note = f"HNSW, {k:,} neighbours in {len(ids):,} {kind}", f"recall {recall:.3f}; built in {building:.0f} s"
    yield work, "exact search by sgemm, 500 at once", ours / 500, theirs / 500, note
    yield work, "exact search, one at a time", ours / 500, singly / 50, ""
