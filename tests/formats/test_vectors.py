import numpy as np
import pytest

from tagrel_index.errors import InputError
from tagrel_index.formats.vectors import read_vectors

KEYS, VECTORS = ["007", "café"], np.array([[1, 2, 3], [4, 5, 6]], np.float32)


def listed(*arguments, **options):
    return {key: vector.tolist() for key, vector in read_vectors(*arguments, **options)}


def test_every_form_gives_the_same_vectors(tmp_path):
    np.savez(tmp_path / "v.npz", keys=KEYS, vectors=VECTORS)
    np.save(tmp_path / "v.npy", VECTORS.astype(np.float64))
    (tmp_path / "keys.txt").write_bytes("007\r\ncafé\r\n\r\n".encode("utf-8-sig"))
    VECTORS.tofile(tmp_path / "feature.bin")
    (tmp_path / "shape.txt").write_text("2 3")
    (tmp_path / "id.txt").write_bytes("007 café".encode())
    expected = {"007": [1, 2, 3], "café": [4, 5, 6]}
    assert listed(tmp_path / "v.npz") == listed(tmp_path / "v.npy", tmp_path / "keys.txt") == expected
    assert listed(tmp_path) == listed(tmp_path / "feature.bin") == expected
    (tmp_path / "shape.txt").write_text("2 4")
    with pytest.raises(InputError, match="take 32 bytes, not 24"):
        listed(tmp_path)
    with pytest.raises(InputError, match="--keys"):
        listed(tmp_path / "v.npy")


@pytest.mark.parametrize("bad", [np.nan, np.inf, 1e300])
def test_a_vector_that_is_not_finite_is_refused_by_key(tmp_path, bad):
    np.savez(tmp_path / "v.npz", keys=KEYS, vectors=[[1, bad], [2, 3]])
    with pytest.raises(InputError, match="row 1, key '007': the vector holds NaN or infinity"):
        listed(tmp_path / "v.npz")
    assert listed(tmp_path / "v.npz", on_bad_row=lambda error: None) == {"café": [2, 3]}


def test_the_wrong_width_is_refused_by_key(tmp_path):
    np.savez(tmp_path / "v.npz", keys=KEYS, vectors=VECTORS)
    with pytest.raises(InputError, match="key '007': the vector has 3 numbers, and the collection's have 4"):
        listed(tmp_path / "v.npz", width=4)


@pytest.mark.parametrize(
    ("arrays", "cause"),
    [
        ({"keys": np.array(KEYS, object), "vectors": VECTORS}, "pickled"),
        ({"keys": KEYS[:1], "vectors": VECTORS}, "1 keys for 2 vectors"),
        ({"keys": ["a", "a"], "vectors": VECTORS}, "twice"),
        ({"keys": KEYS, "features": VECTORS}, "no array named 'vectors'"),
        ({"keys": KEYS, "vectors": [1, 2]}, "one row of numbers per image"),
        ({"keys": KEYS, "vectors": np.zeros((2, 65_537), np.uint8)}, "65,536"),
    ],
)
def test_a_wrong_file_is_refused_with_its_cause(tmp_path, arrays, cause):
    np.savez(tmp_path / "v.npz", **arrays)
    with pytest.raises(InputError, match=rf"v\.npz.*{cause}"):
        listed(tmp_path / "v.npz")
