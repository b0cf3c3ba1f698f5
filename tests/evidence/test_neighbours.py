import numpy as np
import pytest

from tagrel_index.evidence.neighbours import NeighbourIndex, find_neighbours

VECTORS = np.random.default_rng(0).normal(size=(300, 12)).astype(np.float32)
IDS = np.arange(300)


def synced(folder, ids=IDS, vectors=VECTORS, revisions=None):
    index, fetched = NeighbourIndex(folder), []
    index.sync(ids, np.zeros_like(ids) if revisions is None else revisions, lambda r: fetched.extend(r) or vectors[r])
    return index, fetched


@pytest.mark.parametrize("shape", [(300, 12), (2000, 700)])
def test_neighbours_agree_with_exact_search(shape):
    rng = np.random.default_rng(0)
    vectors = (rng.normal(size=(shape[0], 8)) @ rng.normal(size=(8, shape[1]))).astype(np.float32)
    exact = np.argsort((vectors**2).sum(1) - 2 * vectors @ vectors.T)[:, 1:11]
    assert (find_neighbours(vectors, 10) == exact).mean() > 0.98


def test_too_few_images_are_padded():
    assert find_neighbours(np.array([[0.0], [1.0], [3.0]]), 4).tolist() == [
        [1, 2, -1, -1],
        [0, 2, -1, -1],
        [1, 0, -1, -1],
    ]


def test_identical_images_are_each_others_neighbours():
    found = find_neighbours(np.ones((400, 4), dtype=np.float32), 300)
    assert (found >= 0).all()
    assert (found != np.arange(400)[:, None]).all()


def test_a_saved_index_fetches_only_what_changed(tmp_path):
    synced(tmp_path, IDS[:-1])
    moved = VECTORS.copy()
    moved[7] = 9
    index, fetched = synced(tmp_path, IDS, moved, (IDS == 7).astype(int))
    assert set(fetched) == {0, 7, 299}
    assert index.query(moved[[7, 299]], 1).tolist() == [[7], [299]]


def test_a_removed_image_leaves_the_file_and_can_return(tmp_path):
    synced(tmp_path)
    assert VECTORS[5].tobytes() in (tmp_path / "graph.hnsw").read_bytes()
    index, _ = synced(tmp_path, np.delete(IDS, 5))
    assert VECTORS[5].tobytes() not in (tmp_path / "graph.hnsw").read_bytes()
    assert 5 not in index.query(VECTORS[[5]], 299)
    assert synced(tmp_path)[0].query(VECTORS[[5]], 1) == 5
    synced(tmp_path, IDS[:0])
    assert not (tmp_path / "graph.hnsw").exists()


@pytest.mark.parametrize("name", ["graph.hnsw", "state.npz"])
def test_a_damaged_file_is_rebuilt(tmp_path, name):
    synced(tmp_path)
    (tmp_path / name).write_bytes((tmp_path / name).read_bytes()[:200])
    assert synced(tmp_path)[0].query(VECTORS[[3]], 1) == 3


@pytest.mark.parametrize("other", [VECTORS[::-1], VECTORS[:, :6]])
def test_an_index_of_other_vectors_is_rebuilt(tmp_path, other):
    synced(tmp_path)
    assert synced(tmp_path, vectors=other)[0].query(other[[3]], 1) == 3
