"""The command line as a user runs it, on a private cluster of its own."""

import json
import os
import subprocess

import numpy as np
import pytest

from tests.service import COLOURS, Service, colour_folder, colour_image, subjects


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cli") / "photos"
    tags = colour_folder(folder)
    tags.write_text(tags.read_text() + "blue14.png,red\n")
    (folder / "empty.jpg").write_bytes(b"")
    (folder / "notes.txt").write_text("not an image")
    return folder


@pytest.fixture(scope="module")
def tagrel(folder, tiny_features):
    # Each command that waits starts its workers afresh, and one is the quickest to start.
    with Service(folder.parent / "home", features=tiny_features, workers=1) as service:
        starts = [service.popen("db", "start") for _ in range(2)]  # two at once are safe
        assert [start.wait() for start in starts] == [0, 0]
        service.first_run = service.run("index", folder, "--tags", folder.parent / "photos-tags.csv", status=3)
        yield service


def test_the_summary_counts_names_failures_and_says_what_to_try(tagrel):
    assert "61 new. Skipped: 1 other files" in tagrel.first_run.stderr
    assert "Images that failed in this run: 1." in tagrel.first_run.stderr
    for expected in ("60 done, 1 failed", "4 ready", "photos/empty.jpg: ", "Try next:\n  tagrel search "):
        assert expected in tagrel.first_run.stdout


def test_a_second_run_changes_nothing(tagrel, folder):
    written = "select txid_current()"
    before = tagrel.value(written)
    summary = json.loads(tagrel.run("index", folder, "--tags", folder.parent / "photos-tags.csv", "--json").stdout)
    assert summary["trained"] == 0
    for table in ("images", "files", "user_tags", "vectors", "models", "scores", "selections", "jobs"):
        assert (
            tagrel.value(f"select count(*) from tagrel.{table} where xmin::text::bigint > :before", before=before) == 0
        )


def test_a_wrong_tag_file_imports_nothing(tagrel, tmp_path):
    tags = colour_folder(tmp_path / "more", each=1, tagged=1)
    tags.write_text(tags.read_text() + f"red0.png,{'x' * 500}\n")
    error = tagrel.run("index", tmp_path / "more", "--tags", tags, status=1).stderr
    assert "more-tags.csv, row 6" in error
    assert tagrel.sql("select key from tagrel.images where key like 'more/%'") == []


def test_search_show_and_suspects(tagrel):
    found = tagrel.table("search", "GREEN", "--limit", 5)
    assert [(list(row)[:2], row["image"][:12]) for row in found] == [(["image", "score"], "photos/green")] * 5
    assert all("photos/red" in row["image"] for row in tagrel.table("search", "--like", "red3", "--limit", 5))
    assert [(row["image"], row["tag"]) for row in tagrel.table("suspects")] == [("photos/blue14.png", "red")]
    blue, red = json.loads(tagrel.run("show", "blue14.png", "--json").stdout)["tags"]
    assert (blue["tag"], blue["rank"], red["tag"], red["suspect"]) == ("blue", 1, "red", True)
    assert blue["why"]["votes"] > red["why"]["votes"]
    assert red["why"]["evidence"] == {"owner": 1}
    assert all("blue" in key for key in blue["why"]["similar_examples"])
    assert "images that look most like it" in tagrel.table("show", "red0")[0]["why"]


def test_exports(tagrel):
    scores = tagrel.table("export", "scores", "--tag", "RED", "blue")
    assert (list(scores[0]), len(scores)) == (["image", "tag", "score", "probability"], 120)
    assert {row["tag"] for row in scores} == {"RED", "blue"}
    assert tagrel.table("export", "annotations")[0].keys() == {"image", "tag", "rank", "probability"}


def test_sidecars_are_written_never_read_back_and_removed(tagrel, folder):
    tagrel.run("export", "annotations", "--format", "xmp")
    read = subprocess.run(["exiftool", "-s3", "-Subject", folder / "green12.png.xmp"], capture_output=True, text=True)
    assert read.stdout.strip() == "green"
    tagrel.run("index", folder)
    assert tagrel.value("select count(*) from tagrel.user_tags") == 41
    tagrel.run("export", "annotations", "--format", "xmp", "--remove")
    assert list(folder.glob("*.xmp")) == []


def test_sql_commits_and_keeps_text_as_text(tagrel):
    tagrel.run("sql", "create table notes as select '=1+1 100%: é' as note, 2 as n")
    assert tagrel.run("sql", "-", stdin="table notes").stdout == "note,n\n'=1+1 100%: é,2\n"
    assert json.loads(tagrel.run("sql", "table notes", "--json").stdout) == [{"note": "=1+1 100%: é", "n": 2}]


def test_evaluate_leaves_the_models_alone(tagrel, tmp_path):
    truth = tmp_path / "truth.csv"
    rows = [
        [f"{colour}{number}.png", *(str(int(c == colour)) for c in COLOURS)]
        for colour in COLOURS
        for number in range(8, 15)
    ]
    truth.write_text("\n".join(map(",".join, [["image", *COLOURS], *rows])))
    before = tagrel.sql("table tagrel.model_versions")
    result = tagrel.run("evaluate", "--truth", truth, "--baselines", "--json", "--html", tmp_path / "report.html")
    figures = json.loads(result.stdout)
    assert min(figures[name] for name in ("map", "mf_samples", "mf_concepts", "map_samples")) > 0.9
    assert "<svg" in (tmp_path / "report.html").read_text()
    assert tagrel.sql("table tagrel.model_versions") == before
    for text, cause in (("nope.png,red,1", "names an image"), ("red0.png,nope,1", "has a model")):
        assert cause in tagrel.run("evaluate", "--truth", "-", stdin=f"image,tag,relevant\n{text}\n", status=1).stderr


def test_a_tag_grows_from_examples_and_has_versions(tagrel):
    examples = [word for number in range(5) for word in ("--example", f"yellow{number}")]
    assert tagrel.table("tags", "add", "Lemon", *examples)[0]["state"] == "ready"
    assert tagrel.table("retrain", "lemon", "--wait")[0]["version"] == "2"
    assert tagrel.table("models", "compare", "lemon", 1, 2)[0] == {
        "": "state",
        "version 1": "retired",
        "version 2": "active",
    }
    assert "Deleted 1 " in tagrel.run("models", "prune", "--keep", 0).stderr
    assert [row["version"] for row in tagrel.table("models", "list", "lemon")] == ["2"]
    warned = tagrel.run("evaluate", "--truth", "-", stdin="image,tag,relevant\nyellow0,lemon,1\nred0,lemon,0\n")
    assert "1 pairs of the truth are also judgments" in warned.stderr
    assert tagrel.table("tags", "block", "lemon", "--no-wait")[0]["state"] == "blocked"


def test_status_failures_and_doctor(tagrel):
    assert json.loads(tagrel.run("status", "--json").stdout)["images"]["failed"] == 1
    assert [row["image"] for row in tagrel.table("failures")] == ["photos/empty.jpg"]
    checks = {row["check"]: row["result"] for row in tagrel.table("doctor")}
    assert (checks["database"], checks["models"], checks["workers"]) == ("ok", "ok", "advice")


@pytest.mark.parametrize(
    ("arguments", "status", "cause"),
    [
        (["index", "/no/such/folder"], 2, "does not exist"),
        (["search"], 2, "Give tags"),
        (["search", "unicorn"], 1, "not in the vocabulary"),
        (["search", "red", "--min-probability", "0.001"], 1, "below the floor"),
        (["search", "--text", " "], 1, "give a phrase"),
        (["search", "--text", "a dog"], 1, "needs an image-text model"),
        (["show", "nope.jpg"], 1, "there is no image"),
        (["retrain", "unicorn"], 1, "there is no tag"),
        (["sql", "selec 1"], 1, "syntax error"),
        (["settings", "floor", "7"], 1, "setting floor"),
        (["settings", "features", "resnet"], 1, "Unknown feature set"),
    ],
)
def test_a_mistake_gets_its_cause_and_exit_status(tagrel, arguments, status, cause):
    result = tagrel.run(*arguments, status=status)
    assert cause in result.stderr
    assert result.stdout == ""


def test_a_dry_run_needs_no_database(tmp_path):
    result = Service(tmp_path / "home").run(
        "import", "clicks", "-", "--dry-run", stdin="Image;Query;Clicks\n007;NA;3\n"
    )
    assert result.stdout == "image,query,clicks\n007,NA,3\n"
    assert not (tmp_path / "home").exists()


def test_vectors_need_no_files_and_an_untagged_folder_is_explained(service, tmp_path):
    images = subjects(each=10)
    (tmp_path / "pets" / "dog").mkdir(parents=True)
    (tmp_path / "pets" / "dog" / "0.png").write_bytes(colour_image("red"))
    np.savez(tmp_path / "own.npz", keys=list(images), vectors=[vector for vector, _ in images.values()])
    summary = service.run("index", tmp_path / "pets", "--vectors", tmp_path / "own.npz").stdout
    assert "40 done" in summary
    assert "Nothing was learned from the collection: the images have no owner tags" in summary
    assert service.column("select key from tagrel.images where uri is not null") == ["pets/dog/0.png"]


def test_the_demo_never_mixes_with_a_real_collection(colour_service, tmp_path):
    summary = json.loads(colour_service.run("demo", "--json").stdout)
    assert summary["annotations"] > 0
    colour_folder(tmp_path / "mine", each=1)
    assert "Removed the simulated demo" in colour_service.run("import", "images", tmp_path / "mine").stderr
    assert colour_service.value("select count(*) from tagrel.images") == 4
    assert "TAGREL_HOME" in colour_service.run("demo", status=1).stderr


def test_vectors_never_mix_with_extracted_ones(tagrel, tmp_path):
    np.savez(tmp_path / "own.npz", keys=["red0"], vectors=np.ones((1, 48)))
    assert "never mix" in tagrel.run("import", "vectors", tmp_path / "own.npz", status=1).stderr


def test_a_missing_model_ends_the_command_and_keeps_the_jobs(service, tmp_path):
    colour_folder(tmp_path / "photos", each=1)
    environment = {"TAGREL_MODEL_FOLDER": str(tmp_path), "TAGREL_CACHE": str(tmp_path / "cache")}
    assert "siglip" in service.run("index", tmp_path / "photos", status=1, env=environment).stderr.splitlines()[-1]
    assert service.column("select distinct state from tagrel.image_status") == ["pending"]


def test_a_setting_that_a_file_changes_is_announced_with_the_file(service, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "tagrel.toml").write_text("max_tags = 3")
    said = service.run("retrain").stderr
    assert f"max_tags was 20, and is now 3, because {tmp_path / 'tagrel.toml'} says so" in said
    assert "tagrel.toml sets max_tags too" in service.run("settings", "max_tags", 5).stderr


def test_pruning_many_judgments_asks_at_a_terminal_and_refuses_without_one(colour_service, tmp_path):
    folder, prune = tmp_path / "photos", ("import", "images", tmp_path / "photos", "--prune", "--exclude", "trip")
    colour_folder(folder / "trip", each=1)
    (folder / "kept.png").write_bytes(colour_image("red", 9))
    assert "5 new. Skipped: 1 other files (1 .csv)." in colour_service.run("import", "images", folder).stderr
    colour_service.sql("insert into tagrel.judgments select key, 'x', true from tagrel.images")
    refusal = colour_service.run(*prune, status=1, stdin="y\n").stderr
    assert "Removing 4 images would delete 4 judgments" in refusal
    assert "--yes" in refusal
    assert colour_service.value("select count(*) from tagrel.judgments") == 5
    keyboard, terminal = os.openpty()
    os.write(keyboard, b"y\n")
    assert colour_service.popen(*prune, stdin=terminal).wait() == 0
    os.close(keyboard)
    os.close(terminal)
    assert colour_service.column("select image_key from tagrel.judgments") == ["photos/kept.png"]


def test_a_folders_choices_are_shown_and_hold_for_its_keywords_too(colour_service, tmp_path):
    folder, chosen = tmp_path / "photos", "--exclude 'my own' --folder-tags"
    colour_folder(folder / "my own", each=1)
    colour_folder(folder / "trip", each=1)
    colour_service.run("import", "images", folder, "--exclude", "my own", "--folder-tags")
    assert "4 unchanged" in (said := colour_service.run("import", "images", folder).stderr)
    assert f"Remembered for photos: {chosen}\n" in said
    assert "4 read, 0 new" in colour_service.run("import", "tags", folder).stderr
    listed = json.loads(colour_service.run("roots", "--json").stdout)
    assert listed == [{"location": str(folder), "name": "photos", "choices": chosen}]


def test_waiting_removals_are_listed_and_accepted(service):
    service.sql("insert into tagrel.images (key) values ('a')")
    service.sql("insert into tagrel.sidecar_rejections (image_key, tag, state) values ('a', 'cat', 'waiting')")
    assert service.table("removals") == [{"image": "a", "tag": "cat"}]
    service.run("removals", "accept")
    assert service.sql("select tag, relevant, reviewer from tagrel.judgments") == [("cat", False, "sidecar")]


def test_show_says_why_a_tag_has_no_model(colour_service):
    colour_service.sql(
        "select tagrel.add_image('one', content => :content, tags => '{wall}')", content=colour_image("red")
    )
    colour_service.settle()
    assert [row["why"] for row in colour_service.table("show", "one")] == ["no model: has 1 of the 5 examples needed"]
