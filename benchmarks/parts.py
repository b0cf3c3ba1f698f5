"""Files of several pictures: learning from their keywords, the cost of decoding clips, and the growth with pages.

python -m benchmarks.parts learning [NAME...] | clips | pages

The pictures are real and the files are simulated: photos of a labelled collection, bound or filmed at random.
"""

import argparse
import io
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import av
import numpy as np
from PIL import Image
from scipy import sparse
from sklearn.metrics import average_precision_score, roc_auc_score

from benchmarks import labelled
from benchmarks.formats import alone
from tagrel_index.annotation.some_part import when_written
from tagrel_index.evidence.parts import Wholes
from tagrel_index.features.parts.files import open_reader
from tagrel_index.features.sets import feature_set
from tagrel_index.learning.recipe import Recipe
from tagrel_index.learning.training import NotLearnable, learn_tag
from tagrel_index.scoring.scorer import Scorer
from tagrel_index.settings import Settings
from tests.features.drawn_files import bound
from tests.features.tiny_model import write_tiny_model
from tests.service import Service

PAGES = 8
TAGS = 10


def learning(names):
    """A file's keywords are all those of its pages. Each way puts them back on pages, and learns from those."""
    for name in names or ("fashion", "crowd"):
        data, rng = labelled.load(labelled.DEFAULT_FOLDER, name), np.random.default_rng(0)
        collection, count = data.collection, len(data.truth)
        files = rng.permutation(count) // PAGES
        of_files = sparse.csr_array((np.ones(count), (files, np.arange(count))))
        keywords = of_files @ data.given > 0
        is_first = np.isin(np.arange(count), np.unique(files, return_index=True)[1])
        wholes = Wholes(collection.vectors, np.arange(count), files, np.ones(len(keywords), dtype=bool))
        unknown = np.zeros(count, dtype=bool)
        named = zip(keywords.T, collection.names.vectors[data.columns], strict=True)
        ways = {
            "first page": keywords[files] & is_first[:, None],
            "every page": keywords[files],
            "tagrel": np.column_stack([wholes.showing(tagged, unknown, unknown, text) for tagged, text in named]),
            "each page's own tags": data.given,
        }
        # A tag that nearly every file has says nothing of the pages.
        tags = rng.permutation(np.flatnonzero(keywords.mean(axis=0) < 0.9))[:TAGS]
        for way, given in ways.items():
            evidence = {"owner": sparse.csc_array(given.astype(np.float32))}
            bound_ = replace(collection, evidence=evidence, groups=files, fields={})
            print(name, f"{way}:", _measured(data, bound_, tags, given, files), flush=True)


def _measured(data, collection, tags, given, files):
    precisions, chances, wrong = [], [], []
    for tag in tags:
        try:
            learned = learn_tag(collection, tag, Recipe())
        except NotLearnable:
            continue
        scorer = Scorer([learned.model], reconciled=False)
        precisions.append(average_precision_score(data.uploads_truth[:, tag], scorer.score(data.uploads).score[:, 0]))
        pictured, odds = scorer.score(collection.vectors).probability, np.exp([learned.written_lift])
        pictured[learned.negatives, 0] = learned.negative_probabilities
        held_out, own = np.full_like(pictured, np.nan), learned.held_out_labels
        held_out[learned.held_out_rows[own], 0] = learned.held_out_probabilities[own]
        for file in np.unique(files[given[:, tag]]):
            chances.append(when_written(pictured[files == file], held_out[files == file], odds)[0])
            wrong.append(not data.truth[files == file, tag].any())
    doubted, wrong = np.array(chances) < 0.25, np.array(wrong)
    return {
        "mAP of uploads": round(float(np.mean(precisions)), 3),
        "tagged pages that show it": round(float(data.truth[:, tags][given[:, tags]].mean()), 2),
        "AUC of doubt": round(float(roc_auc_score(wrong, -np.array(chances))), 2),
        "wrong keywords doubted": f"{(doubted & wrong).sum()} of {wrong.sum()}",
        "right ones doubted": f"{(doubted & ~wrong).sum()} of {(~wrong).sum()}",
    }


def photos(count, size):
    paths = sorted((labelled.DEFAULT_FOLDER / "objects" / "collection").iterdir())[:count]
    return [Image.open(path).convert("RGB").resize(size) for path in paths]


def clips(_):
    """Half a minute of six slow pans at 720p, with a key frame each second, as phones write, or as x264 likes."""
    features = feature_set("siglip2+dinov2", None, Settings().cache)
    features.prepare()
    features.describe(Image.new("RGB", (64, 64)))
    pans = [np.asarray(photo) for photo in photos(6, (1440, 720))]
    for options in {"g": "25", "sc_threshold": "0"}, {}:
        content = io.BytesIO()
        with av.open(content, "w", "mp4") as container:
            stream = container.add_stream("libx264", rate=25, options={"preset": "superfast", **options})
            stream.width, stream.height = 1280, 720
            for pan, seconds in zip(pans, (4.2, 6.1, 1.6, 5.5, 6.3, 6.3), strict=True):
                for left in range(round(25 * seconds)):
                    container.mux(stream.encode(av.VideoFrame.from_ndarray(pan[:, left : left + 1280].copy())))
            container.mux(stream.encode())
        began = time.process_time()
        scenes = list(open_reader(io.BytesIO(content.getvalue())).parts(512))
        decoded = time.process_time()
        for scene in scenes:
            features.describe(scene.picture)
        ratio = (decoded - began) / (time.process_time() - decoded)
        print(
            options,
            [scene.fragment for scene in scenes],
            f"decoding {decoded - began:.2f} s, {ratio:.2f} of describing",
        )


def pages(_):
    """The whole way through the service, with features that cost nothing."""
    pictures = photos(500, (850, 1100))
    with tempfile.TemporaryDirectory() as scratch:
        for form, options in ("PDF", {}), ("TIFF", {"compression": "jpeg"}):
            for count in 50, 500:
                path = Path(scratch, f"{count}.{form.lower()}")
                path.write_bytes(bound(pictures[:count], form, **options))
                alone(_index, path, count)


def _index(path, count):
    with tempfile.TemporaryDirectory() as scratch:
        home = Path(scratch).resolve()
        with Service(home, features=f"onnx:{write_tiny_model(home / 'tiny.onnx')}") as service:
            service.run("db", "upgrade")
            service.sql(
                "select tagrel.add_image('first', content => :content)", content=bound(photos(2, (9, 9)), "PDF")
            )
            service.settle()  # so that loading the libraries is not counted
            service.sql(
                "select tagrel.allow_root(:root), tagrel.add_image('file', :uri)", root=str(path.parent), uri=str(path)
            )
            began = time.process_time()
            service.settle()
            seconds = time.process_time() - began
            assert service.value("select count(*) from tagrel.vectors") == count + 2
    peak = Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0]
    print(f"{path.name}: {seconds:.1f} CPU s, peak {int(peak) >> 10} MB", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["learning", "clips", "pages"])
    parser.add_argument("names", nargs="*")
    arguments = parser.parse_args()
    globals()[arguments.what](arguments.names)
