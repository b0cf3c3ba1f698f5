"""SigLIP 2 and DINOv2 at a larger size, with a vector for each of a picture's windows from one pass of each tower.

Both towers see the same grid of patches, which has the picture's own shape. A window's SigLIP vector is the tower's
pooling head with its attention kept to the window, so it lies in the space of the texts. Its DINOv2 vector is the mean
of its patches. The whole picture's vector is laid out as that of siglip2+dinov2.
"""

from __future__ import annotations

import hashlib
import math
from collections.abc import Sequence
from functools import cache, cached_property, lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from tagrel_index.arrays import Mask
from tagrel_index.features.extractor import Extractor, Floats, Places, unit
from tagrel_index.features.extractors import siglip
from tagrel_index.features.extractors.dinov2 import Dinov2
from tagrel_index.features.extractors.siglip2 import Siglip2
from tagrel_index.features.segments import boxes_around, choose_windows
from tagrel_index.scoring.windows import WINDOWS, WindowFrame

if TYPE_CHECKING:
    from PIL.Image import Image

    from tagrel_index.features.transformer import Affine, Transformer, Weights

PATCHES = 288
"""In one pass of a tower. A photo of 4:3 has 15 x 19, which SigLIP sees as 240 x 304 pixels."""
TILE_ASPECT, MOST_TILES = 2, 8
"""A long picture is cut into tiles of about this shape, with a pass for each."""
FRAME_FILE = Path(__file__).parents[1] / "window_frame.npz"
"""Written by scripts/window_frame.py."""
_HEADS = 12
_MEANING_WEIGHT = 0.7  # of a patch's SigLIP value beside its DINOv2 token, in telling which patches belong together
_LEAST_ATTENTION = -60.0  # as a logit under the highest; a window of still duller patches would divide 0 by 0


def tile_count(width: int, height: int) -> int:
    return min(max(round(max(width, height) / min(width, height) / TILE_ASPECT), 1), MOST_TILES)


def patch_grid(width: float, height: float) -> tuple[int, int]:
    """The rows and columns of about `PATCHES` square patches."""
    short = max(round(math.sqrt(PATCHES * min(width, height) / max(width, height))), 1)
    long = round(PATCHES / short)
    return (short, long) if width >= height else (long, short)


@lru_cache(maxsize=256)
def _resizing(trained: int, wanted: int) -> Floats:
    """The matrix (wanted, trained) that resizes one side of a table of positions."""
    from PIL import Image

    identity = Image.fromarray(np.eye(trained, dtype=np.float32))
    return np.asarray(identity.resize((trained, wanted), Image.Resampling.BICUBIC))


def graph_inputs(tile: Image, rows: int, columns: int, patch: int, trained: int) -> dict[str, Floats]:
    """What `Transformer.embed_grid` takes, for patches of `patch` pixels and a table of `trained` positions a side."""
    from PIL.Image import Resampling

    pixels = np.asarray(tile.resize((columns * patch, rows * patch), Resampling.BICUBIC))
    patches = pixels.reshape(rows, patch, columns, patch * 3).swapaxes(1, 2).reshape(1, rows * columns, -1)
    return {
        "patches": patches / np.float32(255),
        "down": _resizing(trained, rows),
        "across": _resizing(trained, columns),
    }


class Siglip2Patches(Siglip2):
    """image.onnx gives each patch's attention logits and its value in the pooling head, and head.onnx does the rest."""

    patch, trained = 16, 14

    @property
    def identity(self) -> str:
        return f"{self.name}-{self.files[0].sha256[:8]}-patches-int8-{self.float_layers}float"

    @classmethod
    def build_image_tower(cls, weights: Weights, folder: Path, int8: bool) -> None:
        from tagrel_index.features.transformer import Affine, Transformer

        with Transformer(folder / "image.onnx", width=cls.width, heads=_HEADS, gelu="tanh", int8=int8) as graph:
            patches = graph.embed_grid(*siglip.patch_embedding(weights))
            x = graph.standardise(siglip.encode(graph, weights, patches, cls.float_layers))
            probe, key_value = siglip.head_attention(weights)
            key, value = map(Affine, np.hsplit(key_value.matrix, 2), np.hsplit(key_value.offset, 2))
            # The query is the same for every picture, so a head's logit is a linear function of the token.
            depth = cls.width // _HEADS
            by_head = Affine.linear(np.repeat(np.eye(_HEADS), depth, axis=0) * probe.reshape(-1, 1) / math.sqrt(depth))
            logits = graph.exact(x, graph.leave.then(key).then(by_head))
            graph.op("Concat", logits, graph.dense(x, graph.leave.then(value)), axis=-1)
        with Transformer(folder / "head.onnx", width=cls.width, heads=_HEADS, gelu="tanh", int8=int8) as graph:
            siglip.finish_head(graph, weights, graph.input("attended", ["windows", cls.width]))

    @cached_property
    def _head(self) -> Any:
        return self.open_graph("head.onnx")

    def pool_windows(self, tokens: Floats, windows: Floats) -> Floats:
        """A unit vector for each row of `windows`, which is 1 at a window's patches and 0 elsewhere."""
        logits, values = tokens[:, :_HEADS], tokens[:, _HEADS:].reshape(len(tokens), _HEADS, -1)
        attention = np.exp((logits - logits.max(axis=0)).clip(min=_LEAST_ATTENTION))
        sums = windows @ (values * attention[:, :, None]).reshape(len(tokens), -1)
        attended = sums.reshape(len(windows), _HEADS, -1) / (windows @ attention)[:, :, None]
        return unit(self._head.run(None, {"attended": attended.reshape(len(windows), -1)})[0])


class Dinov2Patches(Dinov2):
    patch, trained = 14, 37

    @property
    def identity(self) -> str:
        return f"{self.name}-{self.files[0].sha256[:8]}-patches-int8"

    @classmethod
    def embed(cls, graph: Transformer, projection: Affine, positions: Floats) -> str:
        return graph.embed_grid(projection, positions)


class Tokens(NamedTuple):
    """What the towers make of a picture. The first two are (rows, columns, d)."""

    siglip: Floats
    dinov2: Floats
    class_token: Floats


class Regions(Extractor):
    width = Siglip2.width + Dinov2.width
    has_names = has_windows = True
    logit_scale, logit_bias, name_boundary = Siglip2.logit_scale, Siglip2.logit_bias, Siglip2.name_boundary

    def __init__(self, places: Places, int8: bool | None = None) -> None:
        super().__init__(places)
        self.towers = self._siglip, self._dinov2 = Siglip2Patches(places, int8), Dinov2Patches(places, int8)

    @property
    def identity(self) -> str:
        return f"regions-{PATCHES}patches-{_frame_digest()}-{self._siglip.identity}-{self._dinov2.identity}"

    @property
    def window_frame(self) -> WindowFrame:
        return _frame()

    def prepare(self) -> None:
        for tower in self.towers:
            tower.prepare()

    def embed_names(self, texts: Sequence[str]) -> Floats:
        rows = self._siglip.embed_names(texts) * np.float32(math.sqrt(2) / Siglip2.weight)
        return np.pad(rows, ((0, 0), (0, Dinov2.width)))

    def pixels_wanted(self, image: Image) -> int:
        return max(image.size) * tile_count(*image.size)

    def describe(self, image: Image, codebook: bytes | None = None) -> Floats:
        return self.look(image)[0]

    def look(self, image: Image) -> tuple[Floats, np.void]:
        return self.summarise(self.tokens(image))

    def tokens(self, image: Image) -> Tokens:
        count, (width, height) = tile_count(*image.size), image.size
        down, across = (1, count) if width >= height else (count, 1)
        rows, columns = patch_grid(width / across, height / down)
        tiles = [
            image.crop((x * width // across, y * height // down, (x + 1) * width // across, (y + 1) * height // down))
            for y, x in np.ndindex(down, across)
        ]

        def run(tower: Siglip2Patches | Dinov2Patches) -> Floats:
            inputs = (graph_inputs(tile, rows, columns, tower.patch, tower.trained) for tile in tiles)
            return np.concatenate([tower.image_graph.run(None, own)[0] for own in inputs])

        def joined(by_tile: Floats) -> Floats:
            return np.concatenate(by_tile.reshape(count, rows, columns, -1), axis=int(width >= height))

        seen = run(self._dinov2)
        return Tokens(joined(run(self._siglip)), joined(seen[:, 1:]), seen[:, 0].mean(axis=0))

    def window_vectors(self, tokens: Tokens) -> tuple[Floats, Mask]:
        """Each window's vector (COUNT, width), and its patches. All have the class token, which no axis looks at."""
        values = tokens.siglip[:, :, _HEADS:]
        meanings = _MEANING_WEIGHT * unit(values - values.mean(axis=(0, 1)))
        patches = choose_windows(np.concatenate([unit(tokens.dinov2), meanings], axis=-1))
        windows = patches.reshape(len(patches), -1).astype(np.float32)
        named = self._siglip.pool_windows(tokens.siglip.reshape(windows.shape[1], -1), windows)
        means = unit(windows @ tokens.dinov2.reshape(windows.shape[1], -1))
        seen = unit(np.hstack([np.broadcast_to(unit(tokens.class_token), means.shape), means]))
        return np.asarray(np.hstack([Siglip2.weight * named, seen]) / math.sqrt(2), np.float32), patches

    def summarise(self, tokens: Tokens) -> tuple[Floats, np.void]:
        vectors, patches = self.window_vectors(tokens)
        axes, origin = self.window_frame
        signs = np.packbits(vectors @ axes > origin, axis=1)
        return vectors[0].copy(), np.array([(signs, boxes_around(patches))], WINDOWS)[0]


@cache
def _frame() -> WindowFrame:
    with np.load(FRAME_FILE) as file:
        return WindowFrame(file["axes"].astype(np.float32), file["origin"])


@cache
def _frame_digest() -> str:
    return hashlib.sha256(FRAME_FILE.read_bytes()).hexdigest()[:8]


EXTRACTORS = {"regions": Regions}
