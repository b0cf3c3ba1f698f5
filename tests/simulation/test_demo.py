import csv
from importlib.resources import files
from random import Random

from tagrel_index.simulation.demo import write_demo
from tagrel_index.simulation.scenes import draw_scene


def read(path):
    return list(csv.DictReader(path.read_text().splitlines()))


def test_the_demo_has_missing_wrong_and_invisible_tags_and_enough_right_ones(tmp_path):
    write_demo(tmp_path)
    truth = {row.pop("image"): row for row in read(tmp_path / "truth.csv")}
    assert set(truth) == {path.name for path in (tmp_path / "demo").iterdir()}
    true = {(image, tag) for image, row in truth.items() for tag in row if row[tag] == "1"}
    written = {(row["image"], row["tag"]) for row in read(tmp_path / "tags.csv")}
    concepts = {tag for _, tag in true}
    assert {tag for _, tag in written} - concepts == {"favourite", "2024"}
    assert len(true - written) > len(true) / 5
    assert 10 < sum(tag in concepts for _, tag in written - true) < len(written) / 10
    assert min(sum(tag == concept for _, tag in written & true) for concept in concepts) >= 5
    assert {row["image"] for log in ("clicks", "searches") for row in read(tmp_path / f"{log}.csv")} <= set(truth)
    assert "simulated" in (tmp_path / "README.txt").read_text()


def test_the_seed_decides_a_scene():
    assert draw_scene(Random(3)) == draw_scene(Random(3)) != draw_scene(Random(4))


def test_starter_tags_are_distinct_plain_and_sorted():
    tags = (files("tagrel_index") / "starter_tags.txt").read_text().splitlines()
    assert tags == sorted({" ".join(tag.lower().split()) for tag in tags if tag})
