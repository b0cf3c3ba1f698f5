"""The demo's pictures: a place, a time of day and some subjects. Each function returns the tags of what it drew."""

from collections.abc import Callable
from math import cos, pi, sin
from random import Random

from PIL.Image import Image

from tagrel_index.simulation import subjects
from tagrel_index.simulation.canvas import HEIGHT, WIDTH, Canvas, Colour, blend

HORIZON = 185
Subject = Callable[[Canvas], None]
SUBJECTS: dict[str, Subject] = {
    "cactus": subjects.cactus,
    "car": subjects.car,
    "house": subjects.house,
    "lighthouse": subjects.lighthouse,
    "palm tree": subjects.palm,
    "sailboat": subjects.sailboat,
    "snowman": subjects.snowman,
    "tent": subjects.tent,
    "windmill": subjects.windmill,
}


def draw_scene(random: Random) -> tuple[Image, list[str]]:
    """A picture, and every tag that is true of it."""
    c = Canvas(random)
    place = random.choice([_beach, _sea, _mountains, _forest, _city, _desert, _snow, _meadow, _underwater])
    above = [] if place is _underwater else _sky(c)
    tags = place(c) + above
    if above and "night" not in above and random.random() < 0.2:
        subjects.balloon(c.at(random.choice([60, 340]), random.uniform(125, 150), random.uniform(1.0, 1.25)))
        tags.append("hot air balloon")
    return c.picture(), tags


def _sky(c: Canvas) -> list[str]:
    uniform = c.random.uniform
    time = c.random.choices(["day", "sunset", "night"], [5, 2, 2])[0]
    if time == "night":
        c.fade(0, HEIGHT, "#0b1033", blend("#27407f", "#4a3a82", uniform(0, 1)))
        for _ in range(70):
            c.oval("#fff7d6", uniform(0, WIDTH), uniform(0, HORIZON), uniform(0.4, 1.4))
        c.oval("#fdf3c9", uniform(40, 360), uniform(35, 55), uniform(16, 23))
        c.light = ("#121a4a", 0.42)
        return ["night"]
    if time == "sunset":
        c.fade(0, 90, blend("#53358a", "#b5446e", uniform(0, 1)), "#f2705a")
        c.fade(90, HEIGHT, "#f2705a", "#fff08a")
        x, y = uniform(60, 340), uniform(115, 160)
        c.oval("#ffb56b", x, y, 44)
        c.oval("#ffe9a3", x, y, 32)
        c.light = ("#8a2f4f", 0.28)
        return ["sunset"]
    c.fade(0, HORIZON + 55, blend("#3d9be0", "#79c8ee", uniform(0, 1)), "#e4f5fb")
    rainbow = c.random.random() < 0.2
    if rainbow:
        x = uniform(150, 250)
        for band, colour in enumerate(("#ef5350", "#ffa040", "#ffe560", "#66c76f", "#4aa3e8", "#8e6bd0")):
            radius = 185 - 8 * band
            c.line(
                colour,
                9,
                *(v for i in range(61) for v in (x + radius * cos(i * pi / 60), 215 - radius * sin(i * pi / 60))),
            )
    for _ in range(c.random.randint(1, 3)):
        subjects.cloud(c.at(uniform(0, WIDTH), uniform(30, 95), uniform(0.45, 0.85)))
    return ["clouds", "rainbow"] if rainbow else ["clouds"]


def _hills(c: Canvas, *colours: Colour, top: float = HORIZON) -> None:
    for index, colour in enumerate(colours):
        _ridge(c, colour, top + 28 * index)


def _ridge(c: Canvas, colour: Colour, level: float) -> None:
    phase, length, height = c.random.uniform(0, 7), c.random.uniform(55, 95), c.random.uniform(5, 13)
    c.below(colour, lambda x: level + height * sin(phase + x / length))


def _water(c: Canvas) -> None:
    c.fade(HORIZON, HEIGHT, "#1c6fae", blend("#2fb5c9", "#2a86c9", c.random.random()))
    for _ in range(22):
        x, y = c.random.uniform(0, WIDTH), c.random.uniform(HORIZON + 6, HEIGHT)
        c.line("#a8e0f0", 1.2, *(v for step in range(12) for v in (x + 2.5 * step, y + 1.2 * sin(step))))


def _scatter(c: Canvas, subject: Subject, count: int, rows: tuple[float, float], scales: tuple[float, float]) -> None:
    """Draw `count` of a subject from the back to the front. `rows` and `scales` are each (far, near)."""
    for depth in sorted(c.random.random() for _ in range(count)):
        y, scale = (far + (near - far) * depth for far, near in (rows, scales))
        subject(c.at(c.random.uniform(15, WIDTH - 15), y, scale))


def _feature(c: Canvas, *choices: str | None) -> list[str]:
    """One of these in the foreground, or none."""
    tag = c.random.choice(choices)
    if tag is None:
        return []
    SUBJECTS[tag](c.at(c.random.uniform(140, 260), c.random.uniform(262, 280), c.random.uniform(1.4, 1.85)))
    return [tag]


def _beach(c: Canvas) -> list[str]:
    _water(c)
    phase = c.random.uniform(0, 7)
    c.below("white", lambda x: 226 + 8 * sin(phase + x / 70) + 2 * sin(x / 9))
    c.below("#f3dca2", lambda x: 233 + 8 * sin(phase + x / 70))
    return [*_feature(c, "palm tree", "palm tree", "lighthouse"), "beach", "sea"]


def _sea(c: Canvas) -> list[str]:
    _water(c)
    return [*_feature(c, "sailboat", "lighthouse"), "sea"]


def _mountains(c: Canvas) -> list[str]:
    for rock, base in (("#93a5c4", 205), ("#62759b", 225)):
        for left in range(0, WIDTH + 1, 135):
            x, height = left + c.random.uniform(-40, 40), c.random.uniform(95, 150)
            peak = c.at(x, base, height / 100)
            peak.shape(rock, -95, 10, 0, -100, 95, 10)
            peak.shape(blend(rock, subjects.DARK, 0.22), 0, -100, 95, 10, 25, 10, 8, -50)
            peak.shape("white", 0, -100, 26, -70, 14, -75, 6, -64, -4, -75, -14, -66, -26, -70)
    _hills(c, "#6fae6a", "#4f9a5b", top=222)
    return ["mountains", *_feature(c, "tent", "house", None, None)]


def _forest(c: Canvas) -> list[str]:
    _hills(c, "#5d9c6b", "#478a56", "#3a7a48")
    _scatter(c, subjects.pine, 30, (195, 255), (0.6, 1.5))
    return ["forest", *_feature(c, "tent", "tent", "house", None)]


def _city(c: Canvas) -> list[str]:
    for wall, tallest in (("#8fa1bd", 175), ("#46557a", 150)):
        left = c.random.uniform(-20, 0)
        while left < WIDTH:
            width, top = c.random.choice([34, 44, 54]), 240 - c.random.uniform(0.45, 1) * tallest
            c.box(blend(wall, "#b98a7a", c.random.uniform(0, 0.35)), left, top, left + width, 245)
            for x in range(5, width - 5, 10):
                for y in range(int(top) + 7, 232, 13):
                    if c.random.random() < 0.7:
                        c.glowing().box(blend(subjects.LAMP, wall, 0.25), left + x, y, left + x + 4, y + 6)
            left += width + c.random.uniform(2, 12)
    c.box("#b4b8c2", 0, 240, WIDTH, 248)
    c.box("#41444f", 0, 248, WIDTH, HEIGHT)
    for x in range(10, WIDTH, 60):
        c.box(subjects.WHITE, x, 283, x + 30, 286)
    return ["city", *_feature(c, "car", "car", None)]


def _desert(c: Canvas) -> list[str]:
    for _ in range(2):
        mesa = c.at(c.random.uniform(20, 380), HORIZON + 15, c.random.uniform(0.7, 1.2))
        mesa.shape("#c0673f", -70, 0, -38, -32, -34, -68, 12, -70, 16, -52, 34, -52, 40, -28, 72, 0)
    _hills(c, "#f0c27b", "#e5a85c", "#d9934a")
    return ["desert", *_feature(c, "cactus", "cactus", "cactus", "car")]


def _snow(c: Canvas) -> list[str]:
    _hills(c, "#cfdff0", "#e3edf8", "#f8fbff")
    _scatter(c, subjects.pine, 4, (200, 225), (0.4, 0.7))
    tags = _feature(c, "snowman", "snowman", "house")
    for _ in range(110):
        c.glowing().oval("white", c.random.uniform(0, WIDTH), c.random.uniform(0, HEIGHT), c.random.uniform(0.8, 2.4))
    return [*tags, "snow"]


def _meadow(c: Canvas) -> list[str]:
    _hills(c, "#a5d077", "#82bf5e", "#63a94c")
    tags = _feature(c, "windmill", "windmill", None)
    if tags and c.random.random() < 0.6:
        return [*tags, "meadow"]
    _scatter(c, subjects.flower, 12, (265, 310), (0.4, 0.7) if tags else (0.7, 1.4))
    return [*tags, "flowers", "meadow"]


def _underwater(c: Canvas) -> list[str]:
    uniform = c.random.uniform
    c.fade(0, HEIGHT, blend("#35c2d6", "#3a9ee0", uniform(0, 1)), "#0b3d78")
    _ridge(c, "#c9b88a", 278)
    for _ in range(9):
        x, green = uniform(0, WIDTH), blend("#1d8a63", "#5cc27a", uniform(0, 1))
        c.line(green, 6, *(v for y in range(300, int(uniform(170, 245)), -4) for v in (x + 5 * sin(x + y / 11), y)))
    for _ in range(18):
        c.oval("#a9e4f2", uniform(0, WIDTH), uniform(0, 220), uniform(1.5, 4))
    for index, x in enumerate(c.random.sample([80, 200, 320], c.random.randint(2, 3))):
        subjects.fish(c.at(x + uniform(-15, 15), uniform(60, 210), 1.3 - 0.3 * index))
    return ["fish", "underwater"]
