"""SigLIP base: images and texts in one space, so that a tag's name scores images."""

from __future__ import annotations

import shutil
from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from tagrel_index.features import starter_vectors
from tagrel_index.features.extractor import Floats, unit
from tagrel_index.features.pretrained import Pretrained
from tagrel_index.features.published import PublishedFile

if TYPE_CHECKING:
    from tagrel_index.features.transformer import Affine, Layer, Transformer, Weights

REPOSITORY = "google/siglip-base-patch16-224"
REVISION = "7fd15f0689c79d79e38b1c2e2e2370a7bf2761ed"
TEXT_LENGTH = 64
_HEAD = "vision_model.head"
END = 1  # the token that ends a text
MEANINGLESS = frozenset([*range(259), 262])  # special tokens, the raw bytes of scripts that it lacks, and the space


class Siglip(Pretrained):
    name = "siglip"
    side = 160
    width = 768
    weight = 1.5  # its vectors share a large common part, so what tells them apart is short
    has_names = True
    logit_scale = 117.33
    logit_bias = -12.932
    name_boundary = -7.0
    padding = END
    float_layers = 0  # so many of the image tower's first layers are never rounded to int8
    files = (
        PublishedFile(
            REPOSITORY,
            REVISION,
            "model.safetensors",
            812_672_320,
            "2c63cb7d1f2e95ba501893cbb8faeb4ea9a3af295498d35097126228659c2af8",
        ),
        PublishedFile(
            REPOSITORY,
            REVISION,
            "tokenizer.json",
            2_399_357,
            "c6e405cb7c670d56636a9402c81023a55bc6c3c53d89cf02b92f5c5005bfe920",
        ),
    )

    def pool(self, tokens: Floats) -> Floats:
        return unit(tokens[0])

    def embed_names(self, texts: Sequence[str]) -> Floats:
        vectors = starter_vectors.known(self.name)
        if new := [text for text in texts if text not in vectors]:
            vectors = vectors | dict(zip(new, self.read_texts(new), strict=True))
        return unit(np.array([vectors[text] for text in texts], np.float32).reshape(-1, self.width))

    def read_texts(self, texts: Sequence[str]) -> Floats:
        """Run the text tower. It is in memory only during this call."""
        graph = self.open_graph("text.onnx")
        vectors = np.zeros((len(texts), self.width), np.float32)
        for row, ids in enumerate(self.tokenise(texts)):
            if ids:
                padded = [*ids[: TEXT_LENGTH - 1], END, *[self.padding] * TEXT_LENGTH][:TEXT_LENGTH]
                # Mapped anew for each text, or the pages of every word that was ever read would stay in memory.
                tokens = np.load(self.folder / "words.npy", mmap_mode="r")[padded].astype(np.float32)
                vectors[row] = graph.run(None, {"tokens": tokens[None]})[0][0]
        return unit(vectors)

    def tokenise(self, texts: Sequence[str]) -> Iterator[list[int]]:
        """Each text's tokens, or none if it has nothing that the model can read."""
        from tokenizers import Tokenizer

        tokenizer = Tokenizer.from_file(str(self.folder / "tokenizer.json")).compile()
        for text in texts:
            ids = tokenizer.encode(text, add_special_tokens=False).ids
            yield [] if MEANINGLESS.issuperset(ids) else ids

    @classmethod
    def build(cls, files: list[Path], folder: Path, int8: bool) -> None:
        from tagrel_index.features.transformer import Weights

        weights = Weights(files[0])
        cls.build_image_tower(weights, folder, int8)
        _build_text_tower(weights, folder, int8)
        cls.keep_tokenizer(files[1], folder)

    @classmethod
    def build_image_tower(cls, weights: Weights, folder: Path, int8: bool) -> None:
        from tagrel_index.features.transformer import Transformer

        with Transformer(folder / "image.onnx", width=768, heads=12, gelu="tanh", int8=int8) as graph:
            x = encode(graph, weights, graph.embed_patches(cls.side, *patch_embedding(weights)), cls.float_layers)
            # The head: one learned query attends to all the patches.
            probe, key_value = head_attention(weights)
            query = graph.for_each_image(probe, x)
            key, value = graph.split(graph.dense(graph.standardise(x), graph.leave.then(key_value)), 2)
            finish_head(graph, weights, graph.attention(query, key, value))

    @staticmethod
    def keep_tokenizer(published: Path, folder: Path) -> None:
        shutil.copyfile(published, folder / "tokenizer.json")


def _layer(weights: Weights, name: str) -> Layer:
    from tagrel_index.features.transformer import Affine, Layer

    projections = (weights.dense(f"{name}.self_attn.{part}_proj") for part in "qkv")
    return Layer(
        query_key_value=weights.norm(f"{name}.layer_norm1").then(Affine.side_by_side(*projections)),
        attended=weights.dense(f"{name}.self_attn.out_proj"),
        expand=weights.norm(f"{name}.layer_norm2").then(weights.dense(f"{name}.mlp.fc1")),
        contract=weights.dense(f"{name}.mlp.fc2"),
    )


def patch_embedding(weights: Weights) -> tuple[Affine, Floats]:
    """The map from a patch's pixels to its token, and the table of positions."""
    half = np.full(3, 0.5)
    projection = weights.patches("vision_model.embeddings.patch_embedding", half, half)
    return projection, weights["vision_model.embeddings.position_embedding.weight"]


def encode(graph: Transformer, weights: Weights, x: str, float_layers: int) -> str:
    for index in range(12):
        with graph.unrounded() if index < float_layers else nullcontext():
            x = graph.layer(x, _layer(weights, f"vision_model.encoder.layers.{index}"))
    return x


def head_attention(weights: Weights) -> tuple[Floats, Affine]:
    """The head's learned query, and the map from a standardised token to its key and its value."""
    from tagrel_index.features.transformer import Affine

    matrix, offset = weights[f"{_HEAD}.attention.in_proj_weight"].T, weights[f"{_HEAD}.attention.in_proj_bias"]
    query = Affine(matrix[:, :768], offset[:768])(weights[f"{_HEAD}.probe"])
    return query, weights.norm("vision_model.post_layernorm").then(Affine(matrix[:, 768:], offset[768:]))


def finish_head(graph: Transformer, weights: Weights, attended: str) -> None:
    x = graph.exact(attended, weights.dense(f"{_HEAD}.attention.out_proj").then(graph.enter))
    expand = weights.norm(f"{_HEAD}.layernorm").then(weights.dense(f"{_HEAD}.mlp.fc1"))
    graph.exact(graph.feed_forward(x, expand, weights.dense(f"{_HEAD}.mlp.fc2")), graph.leave)


def _build_text_tower(weights: Weights, folder: Path, int8: bool) -> None:
    from tagrel_index.features.transformer import Transformer

    weights.save_halved("text_model.embeddings.token_embedding.weight", folder / "words.npy")
    with Transformer(folder / "text.onnx", width=768, heads=12, gelu="tanh", int8=int8) as graph:
        x = graph.input("tokens", [1, TEXT_LENGTH, 768])
        x = graph.exact(graph.op("Add", x, weights["text_model.embeddings.position_embedding.weight"]), graph.enter)
        for index in range(12):
            x = graph.layer(x, _layer(weights, f"text_model.encoder.layers.{index}"), last_token_only=index == 11)
        head = weights.norm("text_model.final_layer_norm").then(weights.dense("text_model.head"))
        graph.exact(graph.standardise(x), graph.leave.then(head))


EXTRACTORS = {"siglip": Siglip}
