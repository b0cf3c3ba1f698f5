import numpy as np
import onnx
import pytest
from onnx import numpy_helper
from scipy.special import erf, softmax

from tagrel_index.features.sessions import open_session
from tagrel_index.features.transformer import Affine, Layer, Transformer

WIDTH, HEADS, TOKENS = 32, 2, 5


def plain_layer(x, layer):
    def standardise(x):
        return (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + 1e-6)

    query, key, value = layer.query_key_value(standardise(x)).reshape(TOKENS, 3, HEADS, -1).transpose(1, 2, 0, 3)
    attended = softmax(query @ key.transpose(0, 2, 1) / np.sqrt(WIDTH / HEADS), axis=-1) @ value
    x = x + layer.attended(attended.transpose(1, 0, 2).reshape(TOKENS, WIDTH))
    hidden = layer.expand(standardise(x))
    return x + layer.contract(hidden * (1 + erf(hidden / np.sqrt(2))) / 2)


def build(path, int8):
    random = np.random.default_rng(0)
    shapes = [(WIDTH, 3 * WIDTH), (WIDTH, WIDTH), (WIDTH, 4 * WIDTH), (4 * WIDTH, WIDTH)]
    layer = Layer(*(Affine(random.standard_normal(s, "f4") / 8, random.standard_normal(s[1], "f4")) for s in shapes))
    with Transformer(path, WIDTH, HEADS, "none", int8) as graph:
        graph.exact(graph.layer(graph.exact(graph.input("x", [1, TOKENS, WIDTH]), graph.enter), layer), graph.leave)
    return layer


@pytest.mark.parametrize(("int8", "tolerance"), [(False, 1e-4), (True, 0.1)])
def test_the_rotated_graph_computes_the_plain_layer(tmp_path, int8, tolerance):
    layer = build(tmp_path / "layer.onnx", int8)
    x = np.random.default_rng(1).standard_normal((TOKENS, WIDTH), "f4")
    found = open_session(tmp_path / "layer.onnx").run(None, {"x": x[None]})[0][0]
    np.testing.assert_allclose(found, plain_layer(x, layer), atol=tolerance)


def test_a_float_graph_gives_each_image_of_a_batch_what_it_gets_alone(tmp_path):
    random, side, patch = np.random.default_rng(0), 6, 2
    layer = build(tmp_path / "layer.onnx", int8=False)
    projection = Affine.linear(random.standard_normal((patch * patch * 3, WIDTH)))
    with Transformer(tmp_path / "image.onnx", WIDTH, HEADS, "none", int8=False) as graph:
        patches = graph.embed_patches(side, projection, random.standard_normal((4, WIDTH), "f4"))
        first = graph.for_each_image(random.standard_normal((1, 1, WIDTH), "f4"), patches)
        graph.layer(graph.op("Concat", first, patches, axis=1), layer)
    session, images = open_session(tmp_path / "image.onnx"), random.random((3, side, side, 3), "f4")
    alone = [session.run(None, {"pixels": image[None]})[0][0] for image in images]
    np.testing.assert_allclose(session.run(None, {"pixels": images})[0], alone, atol=1e-5)


def test_no_pair_of_int8_products_can_saturate_sixteen_bits(tmp_path):
    build(tmp_path / "layer.onnx", int8=True)
    arrays = map(numpy_helper.to_array, onnx.load(tmp_path / "layer.onnx").graph.initializer)
    assert 2 * 255 * max(int(np.abs(array).max()) for array in arrays if array.dtype == np.int8) < 2**15
