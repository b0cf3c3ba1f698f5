"""tagrel's graphs against the reference implementation of each published model, and the text model's memory.

python -m benchmarks.agreement [MIRFLICKR] --python OTHER/bin/python [--extractor siglip2] [--images 20]

OTHER is an environment with torch, transformers and Pillow. transformers needs an older `tokenizers` than tagrel does.
"""

import argparse
import csv
import multiprocessing
import os
import subprocess
import tempfile
from pathlib import Path

import numpy as np
from PIL.Image import Resampling

from benchmarks import extracted, mirflickr
from benchmarks.runs import print_table
from tagrel_index.features.decoding import decode
from tagrel_index.features.extractor import Places, unit
from tagrel_index.features.extractors import dinov2, siglip, siglip2

KINDS = siglip.EXTRACTORS | siglip2.EXTRACTORS | dinov2.EXTRACTORS
PHRASES = [
    "A dog on a BEACH",
    "zwei Hunde im Schnee, 2024",
    "海辺を走る犬 🐕",
    "T-shirt, navy blue",
    " ".join(["dog"] * 100),
]


def places():
    folder = os.environ.get("TAGREL_MODEL_FOLDER")
    return Places(Path.home() / ".cache" / "tagrel", Path(folder) if folder else None)


def expected(python, kind, images, texts):
    """The reference's unit vectors, under "images" and, if the model reads, "texts"."""
    repository, folder = kind.files[0].repository, places().model_folder
    source = folder / repository.partition("/")[2] if folder else repository
    resized = [np.asarray(image.resize((kind.side, kind.side), Resampling.BICUBIC)) for image in images]
    with tempfile.TemporaryDirectory() as scratch:
        given, found = Path(scratch, "given.npz"), Path(scratch, "found.npz")
        np.savez(given, images=resized, texts=texts)
        subprocess.run([python, "-I", Path(__file__).with_name("reference_model.py"), source, given, found], check=True)
        with np.load(found) as file:
            return {what: unit(vectors) for what, vectors in file.items()}


def peak_memory(name, texts):
    """Of a whole process that only embeds texts, in MB. getrusage would count its parent's peak too."""
    KINDS[name](places()).embed_names(texts)
    return int(Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0]) / 1000


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", nargs="?", type=Path, default=mirflickr.DEFAULT_FOLDER)
    parser.add_argument("--python", required=True)
    parser.add_argument("--extractor", choices=KINDS, default="siglip2")
    parser.add_argument("--images", type=int, default=20)
    given = parser.parse_args()
    kind = KINDS[given.extractor]
    images = [decode(path.read_bytes()) for path in extracted.paths_of(given.folder, "uploads")[: given.images]]
    with (given.folder / "concepts-in-languages.csv").open(encoding="utf-8") as file:
        texts = [word for row in list(csv.reader(file))[1::4] for word in row] + PHRASES
    reference = expected(given.python, kind, images, texts)
    rows = []
    for form, int8 in (("int8", True), ("float32", False)):
        extractor = kind(places(), int8=int8)
        cosines = {"images": (extractor.describe_all(images) * reference["images"]).sum(axis=1)}
        if kind.has_names:
            cosines["texts"] = (extractor.embed_names(texts) * reference["texts"]).sum(axis=1)
        rows += [[f"{len(own)} {what}", form, f"{own.mean():.4f}", f"{own.min():.4f}"] for what, own in cosines.items()]
    print_table("Cosine to the reference", ["input", "graph", "mean", "least"], rows)
    if kind.has_names and Path("/proc/self/status").exists():
        with multiprocessing.get_context("spawn").Pool(1) as pool:
            peak = pool.apply(peak_memory, (given.extractor, texts))
        print(f"\nA process that embeds the texts peaks at {peak:.0f} MB")


if __name__ == "__main__":
    main()
