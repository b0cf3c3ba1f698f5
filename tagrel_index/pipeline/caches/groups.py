"""Which images show one thing, and so are not independent examples."""

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from sqlalchemy import Connection

from tagrel_index.store.inputs import images
from tagrel_index.store.inputs.vectors import Ids
from tagrel_index.store.search import copies


def image_groups(db: Connection, ids: Ids) -> Ids | None:
    """`Collection.groups`: a number that the photos of one item share, and so do copies, with their items' photos."""
    rows = {image: row for row, image in enumerate(ids.tolist())}
    first_rows: dict[object, int] = {}
    links = [
        (rows[image], first_rows.setdefault(label, rows[image]))
        for labels in (images.items(db, rows), copies.groups_of(db, rows))  # texts and numbers, which never collide
        for image, label in labels.items()
    ]
    if not links:
        return None
    linked, firsts = np.array(links).T
    graph = sparse.coo_array((np.ones(len(links), dtype=bool), (linked, firsts)), shape=(len(ids), len(ids)))
    groups = np.full(len(ids), -1, dtype=np.int64)
    groups[linked] = connected_components(graph, directed=False)[1][linked]
    return groups
