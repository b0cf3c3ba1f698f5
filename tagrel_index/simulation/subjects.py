"""The things in the demo's pictures. Each stands on the origin and is about 100 units tall or wide."""

from math import cos, pi, sin

from tagrel_index.simulation.canvas import Canvas, blend

PAINTS = ("#e4572e", "#f3a712", "#2e86ab", "#d1345b", "#29a38a", "#7d5ba6")
WHITE, DARK, WOOD, LAMP = "#fdfaf2", "#2b2d42", "#7a4e2d", "#ffe28a"


def sailboat(c: Canvas) -> None:
    paint = c.random.choice(PAINTS)
    c.line(WOOD, 2.5, 0, -10, 0, -100)
    c.shape(WHITE, -3, -96, -3, -20, -46, -20)
    c.shape(c.random.choice((WHITE, *PAINTS)), 3, -88, 3, -20, 42, -20)
    c.shape(paint, 0, -104, 14, -100, 0, -96)
    c.shape(paint, -50, -15, 54, -15, 36, 2, -40, 2)
    c.line(WHITE, 1.5, -56, 3, 52, 3)


def lighthouse(c: Canvas) -> None:
    c.oval("#5d6470", 0, 2, 46, 11)
    c.oval("#747c88", -14, -2, 26, 9)
    for band in range(5):
        low, high, y = 17 - 1.5 * band, 15.5 - 1.5 * band, -16 * band
        c.shape(WHITE if band % 2 else "#d7332f", -low, y, low, y, high, y - 16, -high, y - 16)
    c.glowing().box(LAMP, -7, -96, 7, -82)
    c.box(DARK, -14, -84, 14, -80)
    c.line(DARK, 1.2, 0, -96, 0, -82)
    c.shape(DARK, -11, -96, 11, -96, 0, -108)
    c.box(DARK, -4, -12, 4, 0)


def balloon(c: Canvas) -> None:
    paints = c.random.choice(PAINTS), c.random.choice((WHITE, LAMP))
    for side in (-1, 1):
        c.line(DARK, 0.8, 8 * side, -22, 5 * side, -8)
    c.box(WOOD, -6, -9, 6, 0)
    for gore, reach in enumerate((1, 0.78, 0.5, 0.18)):
        c.oval(paints[gore % 2], 0, -70, 35 * reach, 34)
        c.shape(paints[gore % 2], -30 * reach, -52, 30 * reach, -52, 8 * reach, -21, -8 * reach, -21)


def house(c: Canvas) -> None:
    c.box("#8c4a3c", 20, -80, 30, -55)
    c.box(c.random.choice((WHITE, "#f2d49b", "#b8d8e8", "#c8553d")), -42, -46, 42, 0)
    c.shape(c.random.choice(("#9e2a2b", "#44475a", WOOD)), -52, -44, 52, -44, 0, -84)
    c.box(WOOD, -8, -30, 8, 0)
    for x in (-26, 26):
        c.box(DARK, x - 9, -35, x + 9, -15)
        for left, top in ((x - 8, -34), (x + 0.7, -34), (x - 8, -24.3), (x + 0.7, -24.3)):
            c.glowing().box(LAMP, left, top, left + 7.3, top + 8.3)


def windmill(c: Canvas) -> None:
    c.shape("#ead9bd", -21, 0, 21, 0, 11, -64, -11, -64)
    c.shape("#9e2a2b", -15, -62, 15, -62, 0, -80)
    c.box(WOOD, -5, -16, 5, 0)
    start = c.random.uniform(0.4, 1.1)
    for angle in (start + quarter * pi / 2 for quarter in range(4)):
        x, y = cos(angle), sin(angle)
        corners = ((10, 0), (48, 0), (48, 12), (10, 9))
        c.shape(WHITE, *(v for out, across in corners for v in (out * x - across * y, out * y + across * x - 64)))
        c.line(WOOD, 2, 0, -64, 49 * x, 49 * y - 64)
        for out in range(12, 50, 9):
            c.line(WOOD, 0.8, out * x, out * y - 64, out * x - 11 * y, out * y + 11 * x - 64)


def car(c: Canvas) -> None:
    paint = c.random.choice(PAINTS)
    c.shape(paint, -44, -26, -31, -47, 14, -47, 32, -26)
    c.line(paint, 21, -48, -19, 48, -19)
    c.shape("#cfeaf5", -36, -29, -28, -43, -11, -43, -11, -29)
    c.shape("#cfeaf5", -7, -29, -7, -43, 12, -43, 24, -29)
    c.glowing().oval(LAMP, 54, -22, 3.5)
    for x in (-32, 32):
        c.oval(DARK, x, -8, 11.5)
        c.oval("#d5d8de", x, -8, 5.5)


def tent(c: Canvas) -> None:
    paint = c.random.choice(PAINTS)
    c.shape(blend(paint, DARK, 0.25), -18, -58, 30, -52, 62, -3, 22, 0)
    c.shape(paint, -58, 0, -18, -58, 22, 0)
    c.shape(DARK, -34, 0, -18, -44, -2, 0)
    c.line(WHITE, 0.8, -18, -58, -74, 3)
    c.line(WHITE, 0.8, 30, -52, 78, 0)


def snowman(c: Canvas) -> None:
    for side in (-1, 1):
        c.line(WOOD, 2.5, 16 * side, -52, 42 * side, -68)
    for y, radius in ((-20, 26), (-52, 19), (-79, 14)):
        c.oval("#a9c2dc", 0, y, radius + 1)
        c.oval("white", -1, y - 0.5, radius - 0.5)
    c.line(c.random.choice(PAINTS), 6, -12, -67, 11, -67, 14, -50)
    for x, y in ((-5, -83), (5, -83), (0, -56), (0, -46), (0, -28)):
        c.oval(DARK, x, y, 1.9)
    c.shape("#f47b20", 0, -80, 15, -77, 0, -75)
    c.box(DARK, -16, -93, 16, -89)
    c.box(DARK, -10, -109, 10, -91)


def cactus(c: Canvas) -> None:
    left, right = c.random.uniform(-45, -30), c.random.uniform(-60, -40)
    for colour, width in (("#2f7d4f", 15), ("#4ba36a", 4)):
        c.line(colour, width * 0.8, -4, left, -20, left, -27, left - 8, -27, left - 32)
        c.line(colour, width * 0.8, 4, right, 19, right, 26, right - 8, 26, right - 28)
        c.line(colour, width, 0, -4, 0, -94)


def palm(c: Canvas) -> None:
    c.line(WOOD, 6, 0, 0, 2, -30, 7, -60, 15, -86)
    for reach, rise in ((-44, 26), (-36, 52), (-38, 4), (44, 24), (34, 54), (36, 2), (-8, 58)):
        steps = [step / 10 for step in range(11)]
        spine = [(15 + reach * t, -86 - rise * t + 34 * t * t, 5 * sin(pi * t)) for t in steps]
        upper = [v for x, y, half in spine for v in (x, y - half)]
        lower = [v for x, y, half in reversed(spine) for v in (x, y + half)]
        c.shape(c.random.choice(("#23824b", "#2f9e5b")), *upper, *lower)
    for x in (11, 18):
        c.oval("#5a3a20", x, -81, 3.6)


def pine(c: Canvas) -> None:
    green = blend("#17513c", "#35845a", c.random.random())
    c.box(WOOD, -3, -14, 3, 0)
    for tier in range(4):
        c.shape(green, -28 + 5.5 * tier, -12 - 19 * tier, 28 - 5.5 * tier, -12 - 19 * tier, 0, -48 - 18 * tier)


def flower(c: Canvas) -> None:
    paint = c.random.choice(("#e4572e", "#ffd23f", "#ee6c9b", WHITE, "#9b6bd3"))
    c.line("#23693f", 3, 0, 20, 2, -30, 0, -70)
    c.shape("#2f8a4f", 1, -18, 10, -36, 28, -40, 18, -22)
    for petal in range(8):
        c.line(paint, 12, *(v for out in (12, 20) for v in (out * cos(petal * pi / 4), out * sin(petal * pi / 4) - 72)))
    c.oval("#b9770e", 0, -72, 9)


def fish(c: Canvas) -> None:
    paint = c.random.choice(("#ff8c32", "#ffd23f", "#f25f5c", "#ee6c9b"))
    fins = blend(paint, DARK, 0.2)
    c.shape(fins, -26, 0, -56, -20, -49, 0, -56, 20)
    c.shape(fins, -18, -16, -12, -32, 16, -19)
    c.shape(fins, -8, 16, -10, 30, 10, 18)
    c.oval(paint, 0, 0, 36, 22)
    for x, half in ((-16, 17), (4, 19)):
        c.line(WHITE, 4.5, x, -half, x + 3, 0, x, half)
    c.oval("white", 22, -5, 5)
    c.oval(DARK, 23, -5, 2.6)


def cloud(c: Canvas) -> None:
    c.line("white", 22, -40, 0, 40, 0)
    for x, y, radius in ((-18, -12, 19), (10, -17, 24), (32, -7, 14)):
        c.oval("white", x, y, radius)
