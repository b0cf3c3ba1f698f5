"""Principal axes of a set of vectors."""

import numpy as np

from tagrel_index.arrays import Floats


def principal_axes(centred: Floats, count: int) -> Floats:
    """At most `count` axes (d, count) of centred vectors (n, d), in order of falling variance."""
    size = float(np.abs(centred).max()) or 1.0
    unit = centred / np.float32(size)
    wide = unit.shape[1] > len(unit)
    energies, axes = np.linalg.eigh(unit @ unit.T if wide else unit.T @ unit)
    keep = np.flatnonzero(energies > energies[-1] * 1e-6)[::-1][:count]
    energies, axes = energies[keep], axes[:, keep]
    if wide:
        axes = unit.T @ (axes / np.sqrt(energies))
    return np.ascontiguousarray(axes, dtype=np.float32)
