"""Which images show one thing, and so are not independent examples."""

from collections.abc import Hashable, Iterable

import numpy as np
from scipy.cluster.hierarchy import DisjointSet
from sqlalchemy import Connection

from tagrel_index.store.inputs import images, parts
from tagrel_index.store.inputs.vectors import Ids
from tagrel_index.store.search import copies


def first_copies(db: Connection, ids: Ids, revisions: Ids) -> Ids:
    """For each image, the place in `ids` of its first copy, which may be itself.

    Images with the same vector count as copies too, because no model can tell them apart.
    """
    places = {image: place for place, image in enumerate(ids.tolist())}
    grouped = [(places[image], ("group", group)) for image, group in copies.groups_of(db, places).items()]
    return _first_rows(len(ids), [*grouped, *enumerate(revisions.tolist())])


def item_groups(db: Connection, ids: Ids, rows: Ids) -> Ids | None:
    """`Collection.groups`, given each image's row. A row belongs to the items of all the copies that it stands for.

    A page counts only if it is the first of its copies, or a shared cover sheet would make one item of all files.
    """
    row_of = dict(zip(ids.tolist(), rows.tolist(), strict=True))
    firsts = set(ids[np.unique(rows, return_index=True)[1]].tolist())
    for part in parts.files_of(db, row_of.keys() - firsts):
        del row_of[part]
    labelled = [(row_of[image], item) for image, item in images.items(db, row_of).items()]
    return _first_rows(rows.max() + 1, labelled) if labelled else None


def _first_rows(count: int, labelled: Iterable[tuple[int, Hashable]]) -> Ids:
    """For each row, the first of all those that a chain of shared labels leads to."""
    linked = DisjointSet(range(count))
    bearers: dict[Hashable, int] = {}
    for row, label in labelled:
        linked.merge(row, bearers.setdefault(label, row))
    firsts: dict[int, int] = {}
    return np.array([firsts.setdefault(linked[row], row) for row in range(count)], dtype=np.int64)
