"""The MIRFLICKR photos' reference vectors, tags and truth, as arrays. The neighbour graph is cached between runs."""

import csv
import hashlib
import tempfile
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from tagrel_index.evidence.collection import Collection, Names, owner_evidence
from tagrel_index.evidence.names import scene_vectors
from tagrel_index.evidence.neighbours import find_neighbours
from tagrel_index.evidence.wordnet import load_wordnet
from tagrel_index.features.sets import feature_set
from tagrel_index.scoring.grid import Grid
from tests.features.reference_vectors import join_reference, name_rows

DEFAULT_FOLDER = Path("../shared/data/mirflickr")
LOGIT_SCALE, LOGIT_BIAS = 115.5, -12.9


@dataclass
class Photos:
    """One of the two parts of the data set."""

    keys: list[str]
    vectors: np.ndarray
    tags: list[list[str]]
    truth: np.ndarray  # bool (photos, concepts)


@dataclass
class Mirflickr:
    collection: Collection
    concepts: list[str]
    known: Photos  # the collection's own photos; parameters are chosen on their truth
    uploads: Photos  # figures are reported on these

    @property
    def columns(self):
        """The concepts' columns in the collection."""
        return [self.collection.tags.index(concept) for concept in self.concepts]


def load(folder=DEFAULT_FOLDER, features="siglip+dinov2", images=None, scenes=False):
    """`features` is "siglip+dinov2", "dinov2" or "siglip"; `images` keeps only the collection's first photos.

    With `scenes`, the default feature set's names get their phrases as in the service. That needs SigLIP's text tower,
    and a few minutes the first time.
    """
    folder = Path(folder)
    concepts, known = _photos(folder, "collection", features, images)
    _, uploads = _photos(folder, "uploads", features, None)
    with np.load(folder / "names-siglip.npz") as file:
        tags, texts = file["keys"].tolist(), file["vectors"].astype(np.float32)
    names = Names(texts if features == "siglip" else name_rows(texts), LOGIT_SCALE, LOGIT_BIAS)
    if scenes:
        names.scenes = cached_scenes(tags)
    collection = Collection(
        vectors=known.vectors,
        tags=tags,
        evidence={"owner": owner_evidence(known.tags, tags)},
        neighbours=cached_neighbours(known.vectors),
        names=None if features == "dinov2" else names,
        grid=Grid.fit(known.vectors, histograms=False),
        wordnet=load_wordnet(),
    )
    return Mirflickr(collection, concepts, known, uploads)


def cached_neighbours(vectors):
    return cached(vectors, lambda: find_neighbours(vectors))


def cached_scenes(texts):
    return cached(repr(("scenes", texts)).encode(), lambda: scene_vectors(embed_names, texts))


def embed_names(texts):
    features = feature_set("siglip+dinov2", None, Path.home() / ".cache" / "tagrel")
    features.prepare()
    return features.embed_names(texts)


def cached(key, compute):
    path = Path(tempfile.gettempdir()) / "tagrel-benchmarks" / f"{hashlib.sha256(key).hexdigest()[:16]}.npy"
    if not path.exists():
        path.parent.mkdir(exist_ok=True)
        array = compute()
        with tempfile.NamedTemporaryFile(dir=path.parent, delete=False) as file:
            np.save(file, array)
        Path(file.name).replace(path)
    return np.load(path)


def _photos(folder, part, features, limit):
    with np.load(folder / f"{part}-vectors.npz") as dinov2, np.load(folder / f"{part}-siglip.npz") as siglip:
        keys = [Path(key).name for key in dinov2["keys"][:limit]]
        parts = {"siglip": siglip["vectors"][:limit], "dinov2": dinov2["vectors"][:limit]}
    parts = {name: vectors.astype(np.float32) for name, vectors in parts.items()}
    vectors = parts[features] if features in parts else join_reference(parts["siglip"], parts["dinov2"])
    written = defaultdict(list)
    with (folder / f"{part}-tags.csv").open(encoding="utf-8") as file:
        for row in csv.DictReader(file):
            written[row["image"]].append(row["tag"])
    with (folder / f"{part}-truth.csv").open(encoding="utf-8") as file:
        header, *rows = csv.reader(file)
    truth = {row[0]: [cell == "1" for cell in row[1:]] for row in rows}
    return header[1:], Photos(keys, vectors, [written[key] for key in keys], np.array([truth[key] for key in keys]))
