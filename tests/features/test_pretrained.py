"""The published models, against vectors from their reference implementations."""

import socket
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from tagrel_index.errors import SetupError
from tagrel_index.features.extractor import Places, unit
from tagrel_index.features.extractors.dinov2 import Dinov2
from tagrel_index.features.sets import feature_set
from tests.features.reference_vectors import join_reference, name_rows

CACHE = Path.home() / ".cache" / "tagrel"


@pytest.fixture(scope="module")
def joined():
    features = feature_set("siglip+dinov2", None, CACHE)
    try:
        features.prepare()
    except SetupError as error:
        if not str(error).startswith("Cannot download"):
            raise
        pytest.skip(str(error))
    return features


def reference(shared_data, name, step):
    with np.load(shared_data / "mirflickr" / f"{name}.npz") as file:
        return [str(key) for key in file["keys"][::step]], file["vectors"][::step].astype(np.float32)


def photo(shared_data, key):
    return Image.open(shared_data / "mirflickr" / "uploads" / key).convert("RGB")


def test_both_image_towers_agree_with_the_reference(joined, shared_data):
    keys, siglip = reference(shared_data, "uploads-siglip", 250)
    expected = join_reference(siglip, reference(shared_data, "uploads-vectors", 250)[1])
    vectors = np.array([joined.describe(photo(shared_data, key)) for key in keys])
    for half in (slice(768), slice(768, None)):
        cosines = (unit(vectors[:, half]) * unit(expected[:, half])).sum(axis=1)
        assert cosines.min() > 0.97
        assert cosines.mean() > 0.99
        assert np.linalg.norm(vectors[:, half]) == pytest.approx(np.linalg.norm(expected[:, half]), rel=1e-3)


def test_the_text_tower_agrees_with_the_reference(joined, shared_data):
    names, expected = reference(shared_data, "names-siglip", 100)
    np.testing.assert_array_less(0.99, (unit(joined.embed_names(names)) * unit(name_rows(expected))).sum(axis=1))


@pytest.mark.usefixtures("joined")
def test_the_float_graph_that_a_gpu_runs_is_the_reference(shared_data):
    keys, expected = reference(shared_data, "uploads-vectors", 1000)
    extractor = Dinov2(Places(CACHE), int8=False)
    np.testing.assert_allclose([extractor.describe(photo(shared_data, key)) for key in keys], expected, atol=1e-3)


def test_a_name_scores_the_same_cosine_alone_and_joined(joined):
    alone = feature_set("siglip", None, CACHE)
    image, names = Image.new("RGB", (1, 300), "red"), ["red", "blue"]
    cosines = joined.embed_names(names) @ joined.describe(image)
    np.testing.assert_allclose(cosines, unit(alone.embed_names(names)) @ unit(alone.describe(image)), atol=1e-5)
    assert cosines[0] > cosines[1]


def test_unreadable_text_gets_a_zero_row_and_long_text_is_cut(joined):
    rows = joined.embed_names(["", "?!", "日本", "café", "dog " * 200])
    assert rows.any(axis=1).tolist() == [False, False, False, True, True]


@pytest.mark.usefixtures("joined")
def test_built_graphs_need_no_network(monkeypatch):
    monkeypatch.delattr(socket, "socket")
    features = feature_set("siglip+dinov2", None, CACHE)
    features.prepare()
    assert features.describe(Image.new("RGB", (8, 8))).shape == features.embed_names(["dog"])[0].shape == (1536,)


def test_a_damaged_graph_names_the_folder_to_delete(tmp_path):
    extractor = Dinov2(Places(tmp_path))
    extractor.folder = tmp_path
    (tmp_path / "image.onnx").write_bytes(b"half")
    with pytest.raises(SetupError, match=f"Delete {tmp_path}"):
        extractor.describe(Image.new("RGB", (8, 8)))


def test_naming_a_feature_set_loads_no_runtime(tmp_path):
    program = (
        "import sys, pathlib; from tagrel_index.features.sets import feature_set;"
        "feature_set('siglip+dinov2', None, pathlib.Path('.')).identity;"
        "print(sorted({'onnx', 'onnxruntime', 'huggingface_hub', 'cv2', 'scipy'} & set(sys.modules)))"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True, cwd=tmp_path).strip() == "[]"
