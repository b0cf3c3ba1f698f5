"""Seven real collections with ground truth, as arrays, and simulated ways of tagging them better or worse.

Their labels are their makers': MIRFLICKR (Huiskes and Lew, 2008), Fashion Product Images (Aggarwal), the Grocery Store
data set (Klasson, Zhang and Kjellström, 2019), UC Merced (Yang and Newsam, 2010; labels by Chaudhuri et al., 2017),
Microsoft COCO (Lin et al., 2014), Tate's catalogue, and CIFAR-10 (Krizhevsky, 2009; noisy labels by Wei et al., 2022).
The owner tags of mirflickr, museum and crowd are real. The others' are the truth with simulated gaps and errors.
"""

import csv
from collections import defaultdict
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path

import numpy as np
from scipy import sparse

from benchmarks import extracted, mirflickr
from tagrel_index.evidence.collection import Collection, Names, owner_evidence
from tagrel_index.evidence.fields import SUBJECT, name_text
from tagrel_index.evidence.wordnet import load_wordnet
from tagrel_index.features.extractors.siglip import Siglip

DEFAULT_FOLDER = mirflickr.DEFAULT_FOLDER.parent
FEATURES = "siglip2+dinov2"
"""Of a data set that brings no reference vectors."""
NAMES = ("fashion", "grocery", "aerial", "mirflickr", "objects", "museum", "crowd")
WORST_CROWD = "crowd-worst"
"""The crowd's pictures, each with a wrong answer wherever one of three people gave one."""
CASES = (*NAMES, WORST_CROWD)


@dataclass
class Labelled:
    """Truth is bool (images, columns), for the tags in `columns`."""

    collection: Collection
    columns: list[int]
    fields: list[list[int]]
    """The true fields, as places in `columns`. The baselines are told them, and tagrel has to find them."""
    truth: np.ndarray
    uploads: np.ndarray
    uploads_truth: np.ndarray

    @property
    def given(self):
        return self.collection.presence[:, self.columns].toarray() > 0


def files_of(case):
    """The folder of one of `CASES`, and the file of its owner tags."""
    return ("crowd", "collection-tags-worst.csv") if case == WORST_CROWD else (case, "collection-tags.csv")


@cache
def load(folder, name, described=None):
    """The models of `FEATURES` are downloaded once, if the data set needs them.

    `described(part)` may give the pictures' names and vectors, which spares describing them.
    """
    name, tag_file = files_of(name)
    folder = Path(folder) / name
    if name == "mirflickr":
        data = mirflickr.load(folder)
        _add_phrases(data.collection, data.columns)
        return Labelled(data.collection, data.columns, [], data.known.truth, data.uploads.vectors, data.uploads.truth)

    described = described or partial(_vectors, folder)
    (keys, vectors), (upload_keys, uploads) = described("collection"), described("uploads")
    true = _tag_lists(extracted.truth_file(folder, "collection"), keys)
    tags = sorted(set().union(*true))
    field_of = dict.fromkeys(tags, SUBJECT if name in ("grocery", "crowd") else None)
    if name == "fashion":
        field_of = {tag: tag.rpartition(":")[0] for tag in tags}
    collection = Collection(
        vectors,
        [tag.lower() for tag in tags],
        {"owner": owner_evidence(_tag_lists(folder / tag_file, keys), tags)},
        neighbours=mirflickr.cached_neighbours(vectors),
        names=_names(folder, [name_text(tag, field_of[tag]) for tag in tags]),
        wordnet=load_wordnet(),
    )
    fields = [
        [place for place, tag in enumerate(tags) if field_of[tag] == field]
        for field in sorted(set(field_of.values()) - {None})
    ]
    truth, uploads_truth = (
        owner_evidence(lists, tags).toarray() > 0
        for lists in (true, _tag_lists(folder / "uploads-truth.csv", upload_keys))
    )
    return Labelled(collection, list(range(len(tags))), fields, truth, uploads, uploads_truth)


def _add_phrases(collection, columns):
    """Phrases are slow to embed, so only these tags get them, and the commonest, from which tagging is estimated."""
    commonest = np.argsort(-np.diff(collection.presence.indptr), kind="stable")[:100]
    wanted = np.union1d(columns, commonest)
    collection.names.scenes = np.zeros_like(collection.names.vectors)
    collection.names.scenes[wanted] = mirflickr.cached_scenes([collection.tags[tag] for tag in wanted])


def _names(folder, texts):
    if not extracted.brings_vectors(folder):
        return extracted.names_of(FEATURES, texts)
    bare = mirflickr.cached(repr(("names", texts)).encode(), lambda: mirflickr.embed_names(texts))
    return Names(bare, Siglip.logit_scale, Siglip.logit_bias, mirflickr.cached_scenes(texts))


def _vectors(folder, part):
    if not extracted.brings_vectors(folder):
        paths = extracted.paths_of(folder, part)
        halves = [extracted.image_vectors(extractor, paths) for extractor in FEATURES.split("+")]
        return [path.name for path in paths], np.hstack(halves) / np.float32(np.sqrt(len(halves)))
    with np.load(folder / f"{part}.npz") as file:
        return [Path(key).name for key in file["keys"]], file["vectors"].astype(np.float32)


def _tag_lists(path, keys):
    lists = defaultdict(list)
    with path.open(encoding="utf-8") as file:
        for row in csv.DictReader(file):
            lists[row["image"]].append(row["tag"])
    return [lists[key] for key in keys]


def as_given(data, rng):
    """The collection's own tags."""
    return replace(data, collection=replace(data.collection))


def clean(data, rng):
    """No noise: the tags are the truth."""
    rows, places = np.nonzero(data.truth)
    return _tagged(data, rows, np.array(data.columns)[places])


def noisier(data, rng):
    """A quarter of the given tags are lost, and 15% of the rest become another, drawn as often as it is in use."""
    rows, tags = data.collection.presence.nonzero()
    swapped = tags.copy()
    for family in _families(data):
        members = np.flatnonzero(np.isin(tags, family))
        swapped[members] = rng.permutation(tags[members])
    kept = rng.random(len(rows)) < 0.75
    return _tagged(data, rows[kept], np.where(rng.random(len(rows)) < 0.15, swapped, tags)[kept])


def bad_uploader(data, rng):
    """Someone who is always wrong, and in the same way: on 15% of the images each tag is replaced by a fixed other."""
    rows, tags = data.collection.presence.nonzero()
    instead = np.arange(len(data.collection.tags))
    for family in map(rng.permutation, _families(data)):
        instead[family] = np.roll(family, 1)
    theirs = rng.random(len(data.truth)) < 0.15
    return _tagged(data, rows, np.where(theirs[rows], instead[tags], tags))


def quarter(data, rng):
    """A random quarter of the images, with their given tags."""
    rows = np.sort(rng.permutation(len(data.truth))[: len(data.truth) // 4])
    vectors, owner = data.collection.vectors[rows], data.collection.evidence["owner"][rows]
    neighbours = mirflickr.cached_neighbours(vectors)
    collection = replace(data.collection, vectors=vectors, evidence={"owner": owner}, neighbours=neighbours)
    return replace(data, collection=collection, truth=data.truth[rows])


CONDITIONS = {"given": as_given, "clean": clean, "noisier": noisier, "uploader": bad_uploader, "quarter": quarter}


def _families(data):
    """The sets of columns within which one tag is mistaken for another: each field, or else all the tags."""
    return [np.array(data.columns)[field] for field in data.fields] or [np.arange(len(data.collection.tags))]


def _tagged(data, rows, tags):
    owner = sparse.csc_array((np.ones(len(rows)), (rows, tags)), shape=data.collection.presence.shape)
    return replace(data, collection=replace(data.collection, evidence={"owner": owner.sign()}))
