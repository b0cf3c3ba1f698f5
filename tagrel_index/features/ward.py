"""Ward's clustering of points that may merge only with their neighbours.

scikit-learn's `ward_tree` gives the same merges, but its loop is in Python, and took a tenth of a picture's time.
"""

import numpy as np
from numba import njit

from tagrel_index.arrays import Floats, Ints, Mask


def ward_merges(points: Floats, touching: Mask) -> Ints:
    """(n - 1, 2): the clusters that each step merges. The points are the first n, and step s makes cluster n + s.

    `touching` (n, n) says which points are neighbours, and must connect them all.
    """
    products = (points @ points.T).astype(np.float32)
    squares = products.diagonal()
    return _merge(squares[:, None] + squares - 2 * products, touching & ~np.eye(len(points), dtype=bool))


@njit(cache=True, nogil=True)
def _merge(costs: Floats, touching: Mask) -> Ints:
    """A merged cluster takes over the row of one of its halves. Each row remembers its cheapest neighbour."""
    count = len(costs)
    merges, clusters, sizes = np.empty((count - 1, 2), np.int64), np.arange(count), np.ones(count)
    least, cheapest, is_stale = np.empty(count), np.zeros(count, np.int64), np.ones(count, np.bool_)
    for step in range(count - 1):
        for row in range(count):
            if is_stale[row]:
                least[row] = np.inf
                for other in range(count):
                    if touching[row, other] and costs[row, other] < least[row]:
                        least[row], cheapest[row] = costs[row, other], other
        kept = least.argmin()
        gone, cost = cheapest[kept], least[kept]
        for other in range(count):  # the recurrence of Lance and Williams
            own = (sizes[kept] + sizes[other]) * costs[kept, other] + (sizes[gone] + sizes[other]) * costs[gone, other]
            joined = (own - sizes[other] * cost) / (sizes[kept] + sizes[gone] + sizes[other])
            costs[kept, other] = costs[other, kept] = joined
            is_stale[other] = touching[kept, other] or touching[gone, other]
            touching[kept, other] = touching[other, kept] = is_stale[other] and other != kept
            touching[gone, other] = touching[other, gone] = False
        is_stale[kept] = is_stale[gone] = True
        merges[step, 0], merges[step, 1] = clusters[kept], clusters[gone]
        clusters[kept], sizes[kept] = count + step, sizes[kept] + sizes[gone]
    return merges
