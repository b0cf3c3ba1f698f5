"""A sheet to draw flat illustrations on."""

import copy
from collections.abc import Callable, Sequence
from random import Random

from PIL import Image, ImageColor, ImageDraw

WIDTH, HEIGHT = 400, 300
OVERSAMPLING = 2  # Pillow draws without smoothing, so draw large and reduce

Colour = str | tuple[int, ...]


def blend(first: Colour, second: Colour, share: float) -> tuple[int, ...]:
    """`first`, with this share of `second`."""
    one, other = (ImageColor.getrgb(colour) if isinstance(colour, str) else colour for colour in (first, second))
    return tuple(round(a + (b - a) * share) for a, b in zip(one, other, strict=True))


class Canvas:
    """Shapes take flat lists of coordinates, x then y, with y growing downwards."""

    def __init__(self, random: Random) -> None:
        self.random = random
        self.light: tuple[Colour, float] = ("white", 0.0)  # the time of day tints everything towards this colour
        self._image = Image.new("RGB", (WIDTH * OVERSAMPLING, HEIGHT * OVERSAMPLING))
        self._draw = ImageDraw.Draw(self._image)
        self._x, self._y, self._scale, self._facing = 0.0, 0.0, 1.0, 1

    def at(self, x: float, y: float, scale: float) -> "Canvas":
        """The same sheet with its origin at (x, y), facing left or right at random."""
        moved = copy.copy(self)
        moved._x, moved._y, moved._scale, moved._facing = x, y, scale, self.random.choice([-1, 1])
        return moved

    def glowing(self) -> "Canvas":
        """The same sheet, for things that give their own light."""
        lit = copy.copy(self)
        lit.light = ("white", 0.0)
        return lit

    def _points(self, flat: Sequence[float]) -> list[tuple[float, float]]:
        return [
            ((self._x + x * self._scale * self._facing) * OVERSAMPLING, (self._y + y * self._scale) * OVERSAMPLING)
            for x, y in zip(flat[::2], flat[1::2], strict=True)
        ]

    def shape(self, colour: Colour, *flat: float) -> None:
        self._draw.polygon(self._points(flat), blend(colour, *self.light))

    def box(self, colour: Colour, left: float, top: float, right: float, bottom: float) -> None:
        self.shape(colour, left, top, right, top, right, bottom, left, bottom)

    def oval(self, colour: Colour, x: float, y: float, across: float, down: float | None = None) -> None:
        ((x, y),) = self._points([x, y])
        across, down = (radius * self._scale * OVERSAMPLING for radius in (across, down or across))
        self._draw.ellipse((x - across, y - down, x + across, y + down), blend(colour, *self.light))

    def line(self, colour: Colour, width: float, *flat: float) -> None:
        thickness = max(1, round(width * self._scale * OVERSAMPLING))
        self._draw.line(self._points(flat), blend(colour, *self.light), thickness, joint="curve")
        for end in (flat[:2], flat[-2:]):
            self.oval(colour, end[0], end[1], width / 2)

    def fade(self, top: float, bottom: float, upper: Colour, lower: Colour) -> None:
        for y in range(int(top), int(bottom) + 1):
            self.box(blend(upper, lower, max(0, y - top) / (bottom - top)), 0, y, WIDTH, y + 1)

    def below(self, colour: Colour, outline: Callable[[float], float]) -> None:
        """Fill everything under a curve."""
        self.shape(colour, 0, HEIGHT, *(v for x in range(0, WIDTH + 1, 4) for v in (x, outline(x))), WIDTH, HEIGHT)

    def picture(self) -> Image.Image:
        return self._image.reduce(OVERSAMPLING)
