import sys

import numpy as np
import pytest
from PIL import Image

from tagrel_index.errors import InputError, SetupError
from tagrel_index.features.sets import feature_set

pytest.importorskip("cv2")


def stripes(upright, seed, side=96):
    waves = 128 + 80 * np.sin(np.arange(side) / 2) + np.random.default_rng(seed).normal(0, 12, (side, side))
    return Image.fromarray((waves if upright else waves.T).clip(0, 255).astype(np.uint8)).convert("RGB")


def test_like_textures_share_more_words(tmp_path):
    features = feature_set("sift2013", None, tmp_path)
    images = [stripes(seed % 2, seed) for seed in range(6)]
    codebook = features.learn_codebook(images)
    assert codebook == features.learn_codebook(iter(images))
    first, like, unlike = (features.describe(stripes(*how), codebook) for how in [(1, 10), (1, 11), (0, 12)])
    assert first.shape == (1024,)
    assert np.minimum(first, like).sum() > 0.1 + np.minimum(first, unlike).sum()


def test_the_three_stripes_add_up_to_the_whole_image(tmp_path):
    features = feature_set("sift2014", None, tmp_path)
    image = Image.new("RGB", (96, 96))
    image.paste(stripes(1, 0).crop((0, 0, 96, 12)))
    whole, top, middle, bottom = features.describe(image, features.learn_codebook([image])).reshape(4, 4000)
    np.testing.assert_allclose(top + middle + bottom, whole, atol=1e-7)
    assert np.count_nonzero(top) > np.count_nonzero(bottom) == 1


@pytest.mark.parametrize("size", [(1, 1), (1, 512), (512, 1), (512, 512)])
def test_any_shape_gets_a_histogram_even_from_a_codebook_of_one_blank_image(tmp_path, size):
    features = feature_set("sift2014", None, tmp_path)
    image = Image.new("RGB", size, "grey")
    assert features.describe(image, features.learn_codebook([image])).sum() == pytest.approx(1)


def test_no_images_and_no_opencv_are_explained(tmp_path, monkeypatch):
    with pytest.raises(InputError, match="at least one"):
        feature_set("sift2013", None, tmp_path).learn_codebook([])
    monkeypatch.setitem(sys.modules, "cv2", None)
    with pytest.raises(SetupError, match=r"\.\[sift\]"):
        feature_set("sift2013", None, tmp_path).prepare()
