import subprocess
import sys

import numpy as np
import pytest
from PIL import Image

from tagrel_index.errors import SetupError
from tagrel_index.features.sets import feature_set
from tests.features.tiny_model import write_tiny_model


def features(path):
    return feature_set(f"onnx:{path}", None, path.parent)


def test_pixels_arrive_as_normalised_rgb_planes(tmp_path):
    model = features(write_tiny_model(tmp_path / "a+b:c.onnx", shape=(1, 3, 8, 16), mean="0,0,1"))
    image = Image.new("RGB", (16, 8), "red")
    image.paste("lime", (8, 0, 16, 8))
    np.testing.assert_allclose(model.describe(image), np.array([1, 0, 0, 1, -1, -1]) / 2, atol=1e-6)


def test_open_dimensions_take_the_default_size(tmp_path):
    model = features(write_tiny_model(tmp_path / "open.onnx", shape=("n", 3, "h", "w")))
    assert model.describe(Image.new("RGB", (5, 9))).shape == (3 * 28 * 28,)


def test_the_identity_follows_the_content_and_not_the_path(tmp_path):
    first, copy = (features(write_tiny_model(tmp_path / name)) for name in "ab")
    assert first.identity == copy.identity != features(write_tiny_model(tmp_path / "c", mean="0")).identity


def test_an_unusable_file_is_refused_in_one_line(tmp_path):
    (tmp_path / "text").write_text("not a model")
    write_tiny_model(tmp_path / "channels-last", shape=(1, 32, 32, 8))
    write_tiny_model(tmp_path / "two-means", mean="0,1")
    write_tiny_model(tmp_path / "unpooled", shape=(1, 3, 1280, 1280))
    for name in ["missing", "text", "channels-last", "two-means", "unpooled"]:
        with pytest.raises(SetupError, match=rf"\A.*{name}.*\Z"):
            features(tmp_path / name).prepare()


def test_onnxruntime_keeps_no_telemetry(tiny_features, tmp_path):
    script = f"""
import pathlib, PIL.Image, tagrel_index
tagrel_index.feature_set({tiny_features!r}, None, pathlib.Path()).describe(PIL.Image.new("RGB", (8, 8)))
"""
    subprocess.run([sys.executable, "-c", script], env={"HOME": str(tmp_path)}, check=True)
    assert list(tmp_path.iterdir()) == []  # or it would have stored a device id and its events
