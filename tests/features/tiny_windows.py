"""A feature set with windows and no model, and simulated pictures with one small thing in them.

A patch's vector is its likeness to each of a few colours, and a colour's name reads as that colour. Only workers in the
test's own process know the set, so settle the service with `settle`.
"""

import io

import numpy as np
from PIL import Image, ImageDraw

from tagrel_index.features.extractor import Extractor, unit
from tagrel_index.features.extractors import regions
from tagrel_index.features.segments import boxes_around, choose_windows
from tagrel_index.scoring.windows import BITS, WINDOWS, WindowFrame

NAME = "tiny-windows"
THINGS = {"red": (230, 30, 30), "green": (30, 200, 30), "blue": (30, 30, 230), "yellow": (240, 230, 30)}
PALETTE = np.array([*THINGS.values(), *np.random.default_rng(0).integers(70, 190, (28, 3))])
SIDE = 12  # patches


class TinyWindows(Extractor):
    identity, width = NAME, len(PALETTE)
    has_windows = has_names = True
    logit_scale, logit_bias, name_boundary = 100.0, -10.0, -8.0
    window_frame = WindowFrame(np.random.default_rng(1).normal(size=(width, BITS)).astype(np.float32), np.zeros(BITS))

    def prepare(self):
        pass

    def describe(self, image, codebook=None):
        return self.look(image)[0]

    def look(self, image):
        colours = np.asarray(image.resize((SIDE, SIDE), Image.Resampling.BOX), np.float32)
        tokens = unit(np.exp(-np.square(colours[:, :, None] - PALETTE).sum(axis=-1) / 3000))
        patches = choose_windows(tokens)
        vectors = unit(patches.reshape(len(patches), -1) @ tokens.reshape(SIDE**2, -1))
        signs = np.packbits(vectors @ self.window_frame.axes > 0, axis=1)
        return vectors[0], np.array([(signs, boxes_around(patches))], WINDOWS)[0]

    def embed_names(self, texts):
        named = [[thing in text.split() for thing in THINGS] for text in texts]
        return unit(
            np.pad(np.array(named, np.float32).reshape(-1, len(THINGS)), ((0, 0), (0, self.width - len(THINGS))))
        )


def install(monkeypatch):
    """Returns the value for the setting `features`."""
    monkeypatch.setitem(regions.EXTRACTORS, NAME, TinyWindows)
    return NAME


def scene(thing, seed):
    """The PNG bytes of dull blotches with a square in one of `THINGS`' colours, or None, and the square's box."""
    rng = np.random.default_rng(seed)
    picture = Image.fromarray(rng.integers(70, 190, (3, 3, 3), dtype=np.uint8)).resize((240, 240))
    x, y = (20 * rng.integers(SIDE - 1, size=2)).tolist()
    if thing:
        ImageDraw.Draw(picture).rectangle((x, y, x + 39, y + 39), THINGS[thing])
    content = io.BytesIO()
    picture.save(content, "PNG", compress_level=1)
    return content.getvalue(), (x / 240, y / 240, (x + 40) / 240, (y + 40) / 240)
