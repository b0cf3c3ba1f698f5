"""Vectors that the data sets do not bring along. They are computed once, in small pieces, so a stopped run resumes."""

import csv
import math
import os
from functools import cache
from pathlib import Path

import numpy as np

from benchmarks.mirflickr import cached
from tagrel_index.evidence.collection import Names
from tagrel_index.evidence.names import scene_vectors
from tagrel_index.features.decoding import decode
from tagrel_index.features.sets import feature_set

_AT_ONCE = 50
_BROUGHT = ["siglip", "dinov2"]  # the two halves of the vectors that come with each data set


@cache
def features(name):
    folder = os.environ.get("TAGREL_MODEL_FOLDER")
    return feature_set(name, Path(folder) if folder else None, Path.home() / ".cache" / "tagrel")


def image_vectors(name, paths):
    def piece(own):
        key = repr((features(name).identity, [path.parts[-3:] for path in own])).encode()
        return cached(key, lambda: np.array([features(name).describe(decode(path.read_bytes())) for path in own]))

    return np.concatenate([piece(paths[start : start + _AT_ONCE]) for start in range(0, len(paths), _AT_ONCE)])


def text_vectors(name, texts):
    """Rows for the whole set. They are kept under its text model alone, so sets that share one share them."""
    parts = name.split("+")
    reader = next(part for part in parts if features(part).has_names)
    key = repr((features(reader).identity, list(texts))).encode()
    rows = cached(key, lambda: features(reader).embed_names(texts)) * math.sqrt(len(parts))
    return np.hstack([rows if part == reader else np.zeros((len(rows), features(part).width)) for part in parts])


def brings_vectors(folder):
    return any(folder.glob("collection*.npz"))


def paths_of(folder, part):
    if not brings_vectors(folder):
        return sorted((folder / part).iterdir())
    with np.load(folder / (f"{part}-vectors.npz" if folder.name == "mirflickr" else f"{part}.npz")) as file:
        return [folder / part / Path(key).name for key in file["keys"]]


def truth_file(folder, part):
    """The museum has no truth but its indexers' terms, which are nearly all right and omit some."""
    return folder / (f"{part}-tags.csv" if (folder.name, part) == ("museum", "collection") else f"{part}-truth.csv")


def spellings(folder):
    """The tags as the data set spells them, in the order of `labelled.load`'s columns."""
    with truth_file(folder, "collection").open(encoding="utf-8") as file:
        return sorted({row["tag"] for row in csv.DictReader(file)})


def described(name, folder, part, brought):
    """The set's vectors of the first images in `part`, which is "collection" or "uploads".

    `brought` is the data set's own vectors of them. Grocery's are not used: they were made before its photos were
    compressed again, and are better than any that the files can give.
    """

    def of_extractor(extractor):
        if extractor in _BROUGHT and brings_vectors(folder) and folder.name != "grocery":
            return np.hsplit(brought * np.float32(math.sqrt(2)), 2)[_BROUGHT.index(extractor)]
        return image_vectors(extractor, paths_of(folder, part)[: len(brought)])

    parts = [of_extractor(extractor) for extractor in name.split("+")]
    return np.hstack(parts) / np.float32(math.sqrt(len(parts)))


def names_of(name, texts, **options):
    """Each text's vector and phrases, as the service stores them. `options` go to `scene_vectors`."""
    chosen = features(name)
    scenes = scene_vectors(lambda phrases: text_vectors(name, phrases), texts, **options)
    bare = text_vectors(name, texts).astype(np.float32)
    return Names(bare, chosen.logit_scale, chosen.logit_bias, scenes, chosen.name_boundary)
