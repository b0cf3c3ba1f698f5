"""Vectors that the data sets do not bring along. They are computed once, in small pieces, so a stopped run resumes."""

import os
from functools import cache
from pathlib import Path

import numpy as np

from benchmarks.mirflickr import cached
from tagrel_index.features.decoding import decode
from tagrel_index.features.sets import feature_set

_AT_ONCE = 50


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
    return cached(repr((features(name).identity, list(texts))).encode(), lambda: features(name).embed_names(texts))
