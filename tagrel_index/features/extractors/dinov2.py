"""DINOv2: the class token joined to the mean patch token."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from tagrel_index.features.extractor import Floats, unit
from tagrel_index.features.pretrained import Pretrained
from tagrel_index.features.published import PublishedFile

if TYPE_CHECKING:
    from tagrel_index.features.transformer import Affine, Transformer

IMAGENET_MEAN = np.array([0.485, 0.456, 0.406])
IMAGENET_DEVIATION = np.array([0.229, 0.224, 0.225])


class Dinov2(Pretrained):
    name = "dinov2"
    side = 168
    width = 768
    heads = 6
    files = (
        PublishedFile(
            "facebook/dinov2-small",
            "ed25f3a31f01632728cabb09d1542f84ab7b0056",
            "model.safetensors",
            88_249_960,
            "ae1e99fcefd534ed978cdeb8326f08030c96e28b7a81ffcbc98a857c84d14be1",
        ),
    )

    def pool(self, tokens: Floats) -> Floats:
        return unit(np.concatenate([unit(tokens[0]), unit(tokens[1:].mean(axis=0))]))

    @classmethod
    def embed(cls, graph: Transformer, projection: Affine, positions: Floats) -> str:
        return graph.embed_patches(cls.side, projection, positions)

    @classmethod
    def build(cls, files: list[Path], folder: Path, int8: bool) -> None:
        from tagrel_index.features.transformer import Affine, Layer, Transformer, Weights

        weights = Weights(files[0])

        def layer(name: str) -> Layer:
            projections = (weights.dense(f"{name}.attention.attention.{part}") for part in ("query", "key", "value"))
            scales = [Affine.linear(np.diag(weights[f"{name}.layer_scale{index}.lambda1"])) for index in (1, 2)]
            return Layer(
                query_key_value=weights.norm(f"{name}.norm1").then(Affine.side_by_side(*projections)),
                attended=weights.dense(f"{name}.attention.output.dense").then(scales[0]),
                expand=weights.norm(f"{name}.norm2").then(weights.dense(f"{name}.mlp.fc1")),
                contract=weights.dense(f"{name}.mlp.fc2").then(scales[1]),
            )

        with Transformer(folder / "image.onnx", width=cls.width // 2, heads=cls.heads, gelu="none", int8=int8) as graph:
            positions = weights["embeddings.position_embeddings"][0]
            projection = weights.patches("embeddings.patch_embeddings.projection", IMAGENET_MEAN, IMAGENET_DEVIATION)
            patches = cls.embed(graph, projection, positions[1:])
            first = graph.for_each_image(graph.enter(weights["embeddings.cls_token"] + positions[0]), patches)
            x = graph.op("Concat", first, patches, axis=1)
            for index in range(12):
                x = graph.layer(x, layer(f"encoder.layer.{index}"))
            graph.exact(graph.standardise(x), graph.leave.then(weights.norm("layernorm")))


class Dinov2Base(Dinov2):
    name = "dinov2-base"
    side = 224
    width = 1536
    heads = 12
    files = (
        PublishedFile(
            "facebook/dinov2-base",
            "f9e44c814b77203eaa57a6bdbbd535f21ede1415",
            "model.safetensors",
            346_345_912,
            "d73036b56966966d07975d696bde331762f37297e2f095de8cea0040c3aa0841",
        ),
    )


EXTRACTORS = {"dinov2": Dinov2, "dinov2-base": Dinov2Base}
