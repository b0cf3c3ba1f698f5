"""Linear discriminant analysis on the principal axes. An image may belong partly to several classes.

On embeddings with tens of examples to a class it ranks better than a softmax regression, and it takes no iterations.
"""

from collections.abc import Sequence

import numpy as np
from scipy import linalg

from tagrel_index.arrays import Floats, Ints
from tagrel_index.learning.bootstrap.kernels import LinearKernel


class Discriminant:
    """Keeps each fold's points, which do not depend on the classes. `folds` lists each fold's rows."""

    def __init__(self, kernel: LinearKernel, folds: Sequence[Ints]) -> None:
        self._kernel, self._folds = kernel, folds
        self._points = [kernel.embed(rows) for rows in folds]

    def fit(self, shares: Floats, purity: Floats) -> tuple[Floats, Floats, Floats]:
        """Weights (d, classes) and biases from all the images, and logits (n, classes) without each image's fold.

        `shares` (n, classes) says how much each image counts for each class. `purity` (classes,) says how much each
        class counts in the estimate of the scatter within a class: 1 for one kind of picture, and 0 for a mixture.
        """
        by_fold = [(shares[rows], points) for rows, points in zip(self._folds, self._points, strict=True)]
        counts = np.array([own.sum(axis=0) for own, _ in by_fold], dtype=np.float64)
        sums = np.array([own.T @ points for own, points in by_fold], dtype=np.float64)
        scatters = np.array([(points.T * (own @ purity)) @ points for own, points in by_fold], dtype=np.float64)
        count, total, scatter = counts.sum(axis=0), sums.sum(axis=0), scatters.sum(axis=0)
        held_out = np.empty_like(shares)
        for fold, rows in enumerate(self._folds):
            functions, biases = _solve(count - counts[fold], total - sums[fold], scatter - scatters[fold], purity)
            held_out[rows] = self._points[fold] @ functions.T + biases
        parts = [self._kernel.export(*pair) for pair in zip(*_solve(count, total, scatter, purity), strict=True)]
        return np.array([part.values for part in parts]).T, np.array([part.bias for part in parts]), held_out


def _solve(counts: Floats, sums: Floats, scatter: Floats, purity: Floats) -> tuple[Floats, Floats]:
    """Each class's function (classes, axes) and bias, from its size and its points' sum, and the points' scatter."""
    sizes = counts + 1  # each class gets one imaginary image at the centre, so that an empty class has a mean
    means = sums / sizes[:, None]
    images = max(float(counts @ purity), 1.0)
    within = (scatter - means.T @ (means * (counts * purity)[:, None])) / images
    # The scatter is shrunk towards a sphere, as if each axis had one more image. The fewer real images there are, the
    # stronger the shrinkage is.
    shrunk = within + np.eye(len(within)) * (np.trace(within) / images + 1e-6)
    inverse = linalg.inv(shrunk.astype(np.float32))
    functions = means @ inverse
    # Noise lengthens the mean of a few images, which would lower the bias of a rare class. The expected excess is given
    # back.
    by_chance = (inverse * within).sum() * counts / sizes**2
    return functions.astype(np.float32), ((by_chance - (functions * means).sum(axis=1)) / 2).astype(np.float32)
