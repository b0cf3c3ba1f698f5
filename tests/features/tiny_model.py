"""A real ONNX image model that is small enough for any test."""

from pathlib import Path

import onnx
from onnx import TensorProto, helper


def write_tiny_model(path: Path, shape=(1, 3, 32, 32), mean="0.5,0.5,0.5") -> Path:
    """The mean colour of each 8 x 8 cell, about mid-grey: 48 numbers at the default size."""
    graph = helper.make_graph(
        [helper.make_node("AveragePool", ["pixels"], ["colours"], kernel_shape=[8, 8], strides=[8, 8])],
        "pooled colours",
        [helper.make_tensor_value_info("pixels", TensorProto.FLOAT, shape)],
        [helper.make_tensor_value_info("colours", TensorProto.FLOAT, None)],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=9)
    helper.set_model_props(model, {"mean": mean})
    onnx.save(model, path)
    return path
