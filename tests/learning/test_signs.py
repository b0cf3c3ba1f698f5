"""The kernel that scores windows, against plain arithmetic on unpacked signs."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.special import logsumexp

from tagrel_index.errors import InputError
from tagrel_index.scoring.model import Part, Sigmoid, TagModel, TagProfile
from tagrel_index.scoring.scorer import Scorer
from tagrel_index.scoring.signs import SignWeights
from tagrel_index.scoring.windows import BITS, COUNT, WINDOWS, unpacked

RNG = np.random.default_rng(0)
SOME = np.frombuffer(RNG.bytes(19 * WINDOWS.itemsize), WINDOWS)
VECTORS = RNG.normal(size=(len(SOME), 5)).astype(np.float32)


def model(tag, *parts):
    return TagModel(TagProfile(tag), parts, Sigmoid(1, 0), Sigmoid(1, 0))


@pytest.mark.parametrize("count", [1, 8, 9, 32, 70])
@pytest.mark.parametrize("size", [0.01, 1])
def test_products_and_their_pooling_match_floats(count, size):
    weights = np.random.default_rng(count).normal(0, size, (count, BITS)).astype(np.float32)
    products = SignWeights(weights).products(SOME["signs"])
    np.testing.assert_allclose(products, unpacked(SOME["signs"]) @ weights.T, atol=0.5 * size)  # they spread by 23
    pooled, best = SignWeights(weights).pooled(SOME)
    np.testing.assert_allclose(pooled, logsumexp(products, axis=1, b=1 / COUNT), atol=1e-3)
    assert (best == products.argmax(axis=1)).all()
    assert (SignWeights(weights[-1:]).pooled(SOME[-1:])[0] == pooled[-1, -1]).all()  # whatever its batch


def test_the_largest_sums_do_not_overflow_and_zero_weights_choose_the_whole_picture():
    agreeing = unpacked(SOME["signs"][0, 5]) * RNG.uniform(1, 1.02, BITS).astype(np.float32)
    kernel = SignWeights(np.array([agreeing, -agreeing, 0 * agreeing]))
    size = np.abs(agreeing).sum()
    assert kernel.products(SOME["signs"][0, 5]) == pytest.approx([size, -size, 0], rel=0.01)
    assert kernel.pooled(SOME[:1])[1][0, [0, 2]].tolist() == [5, 0]
    assert kernel.pooled(SOME[:0])[0].shape == (0, 3)


def test_a_model_adds_its_windows_and_names_the_best_one_after_a_round_trip():
    weights, plain = RNG.normal(0, 0.1, BITS).astype(np.float32), Part(VECTORS[0], 0.5)
    windowed = model("cup", replace(plain, share=1.0), replace(plain, windows=weights, window_gain=2.0))
    models = [model("sky", plain), TagModel.from_bytes(windowed.to_bytes())]
    scores = Scorer(models).score(VECTORS, windows=SOME)

    products, whole = unpacked(SOME["signs"]) @ weights, VECTORS @ VECTORS[0] + 0.5
    expected = 1 / (1 + np.exp(-whole)) + whole + 2 * logsumexp(products, axis=1, b=1 / COUNT)
    np.testing.assert_allclose(scores.score, np.column_stack([whole, expected]), atol=0.06)
    boxes = scores.box.astype(">i4").view(np.uint8).reshape(len(SOME), 2, 4)
    assert not boxes[:, 0].any()
    assert (boxes[:, 1] == SOME["boxes"][np.arange(len(SOME)), products.argmax(axis=1)]).all()


def test_a_model_with_windows_is_never_scored_without_them():
    windowed = model("cup", Part(VECTORS[0], 0, windows=np.ones(BITS, np.float32), window_gain=1))
    with pytest.raises(InputError, match="windows"):
        Scorer([windowed]).score(VECTORS)
