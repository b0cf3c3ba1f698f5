"""Real models: SigLIP and DINOv2 on the generated demo pictures."""

import csv
import shutil
from collections import defaultdict

import pytest

from tagrel_index.pipeline.steps.survey import step
from tagrel_index.simulation.demo import write_demo


@pytest.fixture(scope="module")
def drawn(tmp_path_factory):
    """A folder of 40 untagged drawings, and the tags that are true of each."""
    folder = tmp_path_factory.mktemp("drawn")
    write_demo(folder)
    truth = defaultdict(set)
    with (folder / "truth.csv").open() as file:
        for row in csv.DictReader(file):
            truth[row["image"]] |= {tag for tag, cell in row.items() if cell == "1"}
    (folder / "few").mkdir()
    for path in sorted((folder / "demo").iterdir())[::6]:
        shutil.copy(path, folder / "few")
    return folder / "few", truth


@pytest.mark.timeout(900)
def test_names_alone_give_tags_and_the_starter_vocabulary_gives_way(service, drawn, monkeypatch):
    folder, truth = drawn
    monkeypatch.setattr(
        step, "starter_words", lambda _: {word: word for word in ("lighthouse", "tree", "moon", "piano")}
    )
    service.configure(features="siglip+dinov2")
    service.run("import", "images", folder)
    service.sql("insert into tagrel.user_tags select min(key), 'Trees' from tagrel.images")
    service.settle()
    states = dict(service.sql("select tag, state from tagrel.tag_status"))
    assert states == {"Trees": "ready"} | dict.fromkeys(["lighthouse", "moon", "piano"], "name_only")
    assert "piano" not in service.column("select tag from tagrel.annotations")

    def shows(rows, tag):
        return [tag in truth[row["image"].removeprefix("few/")] for row in rows] == [True, True]

    assert shows(service.table("search", "lighthouse", "--limit", 2), "lighthouse")
    assert shows(service.table("search", "--text", "a lighthouse by the sea", "--limit", 2), "lighthouse")
    service.sql("select tagrel.add_tag('item 7731', description => 'lighthouse')")
    service.configure(starter_vocabulary=False)
    service.settle()
    assert list(service.versions()) == ["item 7731"]
    assert shows(service.table("search", "item 7731", "--limit", 2), "lighthouse")
