"""A small drawn collection, with evidence as patchy as real evidence is."""

import csv
from collections.abc import Iterable, Sequence
from pathlib import Path
from random import Random

from tagrel_index.simulation.logs import simulate_clicks, simulate_searches
from tagrel_index.simulation.scenes import draw_scene

SEED = 0
IMAGES = 240
UNTAGGED = 0.15  # the share of images whose owner wrote nothing
WRITTEN = 0.75  # otherwise, the chance that a true tag was written
WRONG = 0.12  # the chance of one false tag
INVISIBLE = {"favourite": 0.2, "2024": 0.15}  # tags that have nothing to do with the picture, and their chances

README = """\
This collection is simulated. tagrel drew the pictures and made up the evidence.

demo/         the pictures
tags.csv      owner tags: some are missing, some are wrong, and "favourite" and "2024" cannot be seen
clicks.csv    a query log
searches.csv  the results of three search engines
truth.csv     what each picture really shows, for `tagrel evaluate --truth`
"""


def write_demo(folder: Path) -> None:
    """Write the pictures to `folder`/demo, and their evidence and truth beside it."""
    random = Random(SEED)
    (folder / "demo").mkdir(parents=True, exist_ok=True)
    truth = {}
    for number in range(1, IMAGES + 1):
        name = f"{number:03}.jpg"
        picture, truth[name] = draw_scene(random)
        picture.save(folder / "demo" / name, quality=90, subsampling=0)
    concepts = sorted({tag for tags in truth.values() for tag in tags})

    tags = [(image, tag) for image, shown in truth.items() for tag in _owner_tags(shown, concepts, random)]
    _write(folder / "tags.csv", ["image", "tag"], tags)
    clicks = simulate_clicks(truth, SEED, depth=12, searches=40, skill=2.5)
    _write(folder / "clicks.csv", ["image", "query", "clicks"], clicks)
    searches = simulate_searches(truth, SEED, depth=8, skill={"google": 3.0, "bing": 2.5})
    _write(folder / "searches.csv", ["image", "query", "rank", "engine"], searches)
    wide = ([image, *(int(concept in shown) for concept in concepts)] for image, shown in truth.items())
    _write(folder / "truth.csv", ["image", *concepts], wide)
    (folder / "README.txt").write_text(README, encoding="utf-8")


def _owner_tags(shown: Sequence[str], concepts: Sequence[str], random: Random) -> list[str]:
    if random.random() < UNTAGGED:
        return []
    tags = [tag for tag in shown if random.random() < WRITTEN]
    if random.random() < WRONG:
        tags.append(random.choice([concept for concept in concepts if concept not in shown]))
    return tags + [tag for tag, chance in INVISIBLE.items() if random.random() < chance]


def _write(path: Path, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file, lineterminator="\n").writerows([header, *rows])
