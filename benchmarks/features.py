"""Speed, memory, agreement with the reference vectors, and quality of each feature set. Prints Markdown.

Times are CPU times on one thread. int8 and float32 take turns on each photo, so that both meet the same load.
"""

import argparse
import resource
import sys
import time
from pathlib import Path

import numpy as np

from tagrel_index.features.decoding import decode
from tagrel_index.features.extractor import Places, unit
from tagrel_index.features.extractors.dinov2 import Dinov2
from tagrel_index.features.extractors.siglip import Siglip
from tagrel_index.features.sets import feature_set

CACHE = Path.home() / ".cache" / "tagrel"
SETS = ["siglip+dinov2", "siglip", "dinov2", "sift2013", "sift2014"]


def reference(folder, name):
    with np.load(folder / f"{name}.npz") as file:
        return file["keys"].tolist(), unit(file["vectors"])


def photos(folder, keys):
    return [decode((folder / "uploads" / key).read_bytes()) for key in keys]


def timed(function, *arguments):
    start = time.process_time()
    return function(*arguments), time.process_time() - start


def names(folder):
    """A worker with both image towers loaded embeds every name. It runs first, so that the peak memory is its own."""
    texts, expected = reference(folder, "names-siglip")
    features = feature_set("siglip+dinov2", None, CACHE)
    features.describe(photos(folder, reference(folder, "uploads-siglip")[0][:1])[0])
    rows, seconds = timed(features.embed_names, texts)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
    cosines = (unit(rows[:, : Siglip.width]) * expected).sum(axis=1)[rows.any(axis=1)]
    print(
        f"{len(texts):,} names: {seconds:.0f} s, peak memory {peak:.0f} MB. {len(cosines):,} are readable, with a "
        f"cosine to the reference of {cosines.mean():.4f} on average and {cosines.min():.4f} at least."
    )


def extraction(folder, count=100):
    """Rows for `benchmarks.speed`."""
    totals = np.zeros(2)
    for kind, file in ((Siglip, "uploads-siglip"), (Dinov2, "uploads-vectors")):
        keys, expected = reference(folder, file)
        images = photos(folder, keys[:count])
        extractors = [kind(Places(CACHE), int8=int8) for int8 in (True, False)]
        runs = [[timed(extractor.describe, image) for extractor in extractors] for image in images]
        seconds = np.median([[taken for _, taken in pair] for pair in runs], axis=0)
        cosines = (np.array([pair[0][0] for pair in runs]) * expected[:count]).sum(axis=1)
        totals += seconds
        note = f"cosine to the reference {cosines.mean():.3f}, at least {cosines.min():.3f}"
        yield f"extraction, {kind.name}", "float32", *seconds, note
    yield "extraction, siglip+dinov2", "float32", *totals, ""


def sift(folder):
    images = photos(folder, reference(folder, "uploads-siglip")[0][:100])
    for name in ("sift2013", "sift2014"):
        features = feature_set(name, None, CACHE)
        codebook = features.learn_codebook(images)
        seconds = np.median([timed(features.describe, image, codebook)[1] for image in images])
        print(f"{name}: {1 / seconds:.0f} images a second")


def quality(folder, sets, images):
    """The default recipe, trained on the collection's tags. The deep sets use the reference vectors."""
    from benchmarks.papers import load, show, trial_of
    from tagrel_index.evaluation.evaluate import evaluate

    rows = []
    for name in sets:
        data = load(folder, name, images)
        result = evaluate(trial_of(data, data.collection))
        rows.append(
            [name, data.known.vectors.shape[1], result["map"], "{:.3f} to {:.3f}".format(*result["intervals"]["map"])]
        )
    show("mAP on the uploads", ["features", "width", "mAP", "95% interval"], rows)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", type=Path, default=Path("../shared/data/mirflickr"))
    parser.add_argument("--only", choices=["names", "sift", "quality"])
    parser.add_argument("--features", nargs="+", default=SETS, help="the sets whose quality is measured")
    parser.add_argument("--images", type=int, help="train on only the first so many photos")
    arguments = parser.parse_args()
    for part, extra in ((names, ()), (sift, ()), (quality, (arguments.features, arguments.images))):
        if arguments.only in (None, part.__name__):
            part(arguments.folder, *extra)


if __name__ == "__main__":
    main()
