"""Builds the ONNX graph of a pre-norm transformer from published weights.

Three things make it accurate in int8, and the first two leave the function unchanged:

- Each norm's gain and offset, and each layer scale, is folded into the weights beside it.
- The residual stream is rotated (as in QuaRot, Ashkboos et al. 2024). Trained transformers keep a few channels that
  are a hundred times larger than the rest, and these would take all of the 8 bits; a rotation spreads them out. It
  is folded into the weights too, and it keeps the all-ones direction, so layer norm commutes with it.
- Weights are rounded to -63..63. A CPU without VNNI adds two 8-bit products in 16 bits and saturates beyond that, so
  full-range weights would give other vectors there than elsewhere.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from types import TracebackType
from typing import Any, Literal

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import helper, numpy_helper
from safetensors import safe_open
from scipy.fft import dct

Array = NDArray[Any]
MICROSOFT = "com.microsoft"
WEIGHT_LIMIT = 63


@dataclass(frozen=True)
class Affine:
    """x @ matrix + offset. `a.then(b)` is the one map that does both."""

    matrix: Array
    offset: Array

    def then(self, after: Affine) -> Affine:
        return Affine(self.matrix @ after.matrix, after(self.offset))

    def __call__(self, x: Array) -> Array:
        return np.asarray(x @ self.matrix + self.offset, np.float32)

    @staticmethod
    def linear(matrix: Array) -> Affine:
        return Affine(matrix.astype(np.float32), np.zeros(matrix.shape[1], np.float32))

    @staticmethod
    def side_by_side(*maps: Affine) -> Affine:
        return Affine(np.hstack([each.matrix for each in maps]), np.hstack([each.offset for each in maps]))


class Weights:
    """A safetensors file, read one tensor at a time."""

    def __init__(self, path: Path) -> None:
        self._path = path

    def __getitem__(self, name: str) -> Array:
        with safe_open(self._path, "np") as file:
            return np.asarray(file.get_tensor(name), np.float32)

    def save_halved(self, name: str, target: Path, rows_at_once: int = 16_000) -> None:
        """Write a table as a float16 .npy file, in pieces: a multilingual model's table of words takes 800 MB."""
        with safe_open(self._path, "np") as file:
            shape = tuple(file.get_slice(name).get_shape())
        with target.open("wb") as saved:
            np.lib.format.write_array_header_1_0(saved, {"descr": "<f2", "fortran_order": False, "shape": shape})
            for start in range(0, shape[0], rows_at_once):
                with safe_open(self._path, "np") as file:
                    saved.write(file.get_slice(name)[start : min(start + rows_at_once, shape[0])].astype("<f2").data)

    def dense(self, name: str) -> Affine:
        return Affine(self[f"{name}.weight"].T, self[f"{name}.bias"])

    def norm(self, name: str) -> Affine:
        """What a layer norm does after it has standardised its input."""
        return Affine(np.diag(self[f"{name}.weight"]), self[f"{name}.bias"])

    def patches(self, name: str, mean: Array, deviation: Array) -> Affine:
        """The patch convolution, as a map from a patch's raw pixels in (row, column, channel) order."""
        kernel = self[f"{name}.weight"].transpose(2, 3, 1, 0) / deviation[:, None]
        offset = self[f"{name}.bias"] - (kernel * mean[:, None]).sum(axis=(0, 1, 2))
        return Affine(kernel.reshape(-1, kernel.shape[-1]).astype(np.float32), offset.astype(np.float32))


@dataclass(frozen=True)
class Layer:
    """One encoder layer. The inputs of `query_key_value` and `expand` are standardised tokens."""

    query_key_value: Affine
    attended: Affine
    expand: Affine
    contract: Affine


def mixing(width: int) -> Array:
    """An orthogonal, symmetric matrix that mixes all channels and keeps the all-ones vector."""
    signs = np.random.RandomState(0).choice([-1.0, 1.0], width)  # the generator whose stream numpy has frozen
    signs[0] = 1
    cosines = dct(np.eye(width), norm="ortho", axis=0)
    return np.asarray(cosines.T * signs @ cosines, np.float32)


class Transformer:
    """A graph under construction, saved when its `with` block ends. Values are known by their names.

    Tokens have shape (images, tokens, width), and are held rotated: `enter` rotates, and `leave` is the way back.
    """

    def __init__(self, path: Path, width: int, heads: int, gelu: Literal["none", "tanh"], int8: bool) -> None:
        self.path, self.width, self.heads, self.gelu, self.int8 = path, width, heads, gelu, int8
        self.enter = self.leave = Affine.linear(mixing(width))
        self._within_heads = np.kron(np.eye(heads), mixing(width // heads))
        self._graph = onnx.GraphProto(name=path.stem)

    def __enter__(self) -> Transformer:
        self._data = self.path.with_suffix(".data").open("wb")
        return self

    def __exit__(self, kind: type[BaseException] | None, error: object, traceback: TracebackType | None) -> None:
        self._data.close()
        if kind is None:
            self._graph.output.append(helper.make_empty_tensor_value_info(self._graph.node[-1].output[0]))
            opsets = [helper.make_opsetid("", 20), helper.make_opsetid(MICROSOFT, 1)]
            self.path.write_bytes(
                helper.make_model(self._graph, opset_imports=opsets, ir_version=9).SerializeToString()
            )

    def input(self, name: str, shape: list[int | str]) -> str:
        self._graph.input.append(helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, shape))
        return name

    def op(self, kind: str, *inputs: str | Array, **attributes: Any) -> str:
        return self._node(kind, inputs, 1, **attributes)[0]

    def _node(self, kind: str, inputs: tuple[str | Array, ...], outputs: int, **attributes: Any) -> list[str]:
        names = [each if isinstance(each, str) else self._constant(each) for each in inputs]
        results = [f"{kind}{len(self._graph.node)}.{index}" for index in range(outputs)]
        self._graph.node.append(helper.make_node(kind, names, results, **attributes))
        return results

    def _constant(self, values: Array) -> str:
        """Large arrays go to a file beside the graph, so that neither building nor loading holds them twice."""
        tensor = numpy_helper.from_array(np.ascontiguousarray(values), f"constant{len(self._graph.initializer)}")
        if values.nbytes > 65536:
            self._data.write(bytes(-self._data.tell() % 4096))
            onnx.external_data_helper.set_external_data(
                tensor, Path(self._data.name).name, self._data.tell(), values.nbytes
            )
            self._data.write(tensor.raw_data)
            tensor.ClearField("raw_data")
        self._graph.initializer.append(tensor)
        return str(tensor.name)

    def exact(self, x: str, mapping: Affine) -> str:
        return self.op("Add", self.op("MatMul", x, mapping.matrix), mapping.offset)

    def dense(self, x: str, mapping: Affine) -> str:
        if not self.int8:
            return self.exact(x, mapping)
        scale = np.maximum(np.abs(mapping.matrix).max(axis=0), 1e-20) / WEIGHT_LIMIT
        rounded = np.rint(mapping.matrix / scale).astype(np.int8)
        return self.op("DynamicQuantizeMatMul", x, rounded, scale, "", mapping.offset, domain=MICROSOFT)

    @contextmanager
    def unrounded(self) -> Iterator[None]:
        """What is added inside this block stays in float32."""
        int8, self.int8 = self.int8, False
        try:
            yield
        finally:
            self.int8 = int8

    def standardise(self, x: str) -> str:
        return self.op("LayerNormalization", x, np.ones(self.width, np.float32), epsilon=1e-6)

    def attention(self, query: str, key: str, value: str) -> str:
        return self.op("MultiHeadAttention", query, key, value, num_heads=self.heads, domain=MICROSOFT)

    def split(self, x: str, parts: int) -> list[str]:
        return self._node("Split", (x,), parts, axis=-1, num_outputs=parts)

    def embed_patches(self, side: int, projection: Affine, positions: Array) -> str:
        """Tokens of the input "pixels": one image (side, side, 3) in int8, and any number of them in float32.

        The square table of positions is resized to fit.
        """
        patch, trained = math.isqrt(len(projection.matrix) // 3), math.isqrt(len(positions))
        count = side // patch
        pixels = self.input("pixels", [side, side, 3] if self.int8 else ["images", side, side, 3])
        x = self.op("Transpose", self.op("Reshape", pixels, np.array([-1, patch, count, patch * 3])), perm=[0, 2, 1, 3])
        x = self.op("Reshape", x, np.array([-1, count * count, len(projection.matrix)]))
        table = self.enter(positions).T.reshape(1, self.width, trained, trained)
        resized = self.op("Resize", table, "", "", np.array([1, self.width, count, count]), mode="cubic")
        resized = self.op("Transpose", self.op("Reshape", resized, np.array([1, self.width, -1])), perm=[0, 2, 1])
        return self.op("Add", self.exact(x, projection.then(self.enter)), resized)

    def embed_grid(self, projection: Affine, positions: Array) -> str:
        """Tokens of one image of any shape, from the input "patches": each patch's pixels, row by row.

        The inputs "down" and "across" are the matrices that resize the square table of positions to fit.
        """
        trained = math.isqrt(len(positions))
        patches = self.input("patches", [1, "patches", len(projection.matrix)])
        table = self.enter(positions).reshape(trained, trained * self.width)
        rows = self.op("MatMul", self.input("down", ["rows", trained]), table)
        rows = self.op("Reshape", rows, np.array([-1, trained, self.width]))
        resized = self.op("MatMul", self.input("across", ["columns", trained]), rows)
        resized = self.op("Reshape", resized, np.array([1, -1, self.width]))
        return self.op("Add", self.exact(patches, projection.then(self.enter)), resized)

    def for_each_image(self, token: Array, x: str) -> str:
        """A learned token (1, 1, width), repeated for each image of the tokens `x`."""
        return self.op("Expand", token, self.op("Concat", self.op("Shape", x, end=1), np.array([1, 1]), axis=0))

    def layer(self, x: str, layer: Layer, last_token_only: bool = False) -> str:
        # The same rotation of a head's queries and keys changes no attention weight; that of its values is undone.
        turn = Affine.linear(np.kron(np.eye(3), self._within_heads))
        projected = self.dense(self.standardise(x), self.leave.then(layer.query_key_value).then(turn))
        query, key, value = self.split(projected, 3)
        if last_token_only:
            x, query = (self.op("Gather", tokens, np.array([-1]), axis=1) for tokens in (x, query))
        attended = self.attention(query, key, value)
        x = self.op(
            "Add", x, self.dense(attended, Affine.linear(self._within_heads).then(layer.attended).then(self.enter))
        )
        return self.feed_forward(x, layer.expand, layer.contract)

    def feed_forward(self, x: str, expand: Affine, contract: Affine) -> str:
        hidden = self.op("Gelu", self.dense(self.standardise(x), self.leave.then(expand)), approximate=self.gelu)
        contract = contract.then(self.enter)
        if not self.int8:
            return self.op("Add", x, self.exact(hidden, contract))
        # onnxruntime gives all tokens one scale, and a few tokens peak far above the rest here. So each is scaled to
        # a peak of 1, and back afterwards. GELU never goes below -0.17, which bounds the other side.
        peak = self.op("Max", self.op("ReduceMax", hidden, np.array([-1])), np.array([0.2], np.float32))
        scaled = self.dense(self.op("Mul", hidden, self.op("Reciprocal", peak)), Affine.linear(contract.matrix))
        return self.op("Add", x, self.op("Add", self.op("Mul", scaled, peak), contract.offset))
