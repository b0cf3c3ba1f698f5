"""The workers of one home divide the search for neighbours among them."""

import numpy as np
from filelock import FileLock

from tagrel_index.evidence.neighbours import NeighbourIndex, neighbour_rows
from tagrel_index.pipeline.caches import shared_rows


def test_only_the_pieces_that_no_other_worker_has_left_are_computed(tmp_path, monkeypatch):
    monkeypatch.setattr(shared_rows, "ROWS_IN_A_PIECE", 40)
    monkeypatch.setattr(shared_rows, "PATIENCE", 0.01)
    ids, vectors, index = np.arange(0, 200, 2), np.random.default_rng(0).normal(size=(100, 8)), NeighbourIndex()
    index.sync(ids, ids, lambda asked: vectors[asked // 2])

    def computed(inputs=b"a"):
        def compute(rows):
            starts.append(rows.start)
            return neighbour_rows(index, ids, vectors, 5, rows)

        starts = []
        found = shared_rows.shared_rows(tmp_path, inputs, 100, compute)
        assert np.array_equal(found, neighbour_rows(index, ids, vectors, 5))
        return starts

    with FileLock(tmp_path / "0.lock"):  # as by a worker that is frozen
        assert computed() == [40, 80, 0]
    assert computed() == [0]
    assert computed() == []
    damaged = bytearray((tmp_path / "1.npz").read_bytes())
    damaged[-400] ^= 1
    (tmp_path / "1.npz").write_bytes(damaged)
    assert computed() == [40]
    assert computed(b"b") == [0, 40, 80]
