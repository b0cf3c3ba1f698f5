"""Annotations out to a labelling tool, and the tool's files back in."""

import io
import json
import shutil

import pytest
import yaml
from lxml import etree
from PIL import Image

from tagrel_index.errors import InputError
from tagrel_index.pipeline.exporting.datasets import FORMATS, DatasetExport
from tests.formats.test_tools import FIRST, flickr, voc
from tests.pipeline.loading import load, load_file

BOXED = {("photos/day1/a.jpg", "fox"), ("photos/day2/a.jpg", "R&D <café>")}
PAIRS = {*BOXED, ("photos/day1/a.jpg", "no")}


@pytest.fixture(scope="module")
def labelled(new_service, tiny_features, tmp_path_factory):
    """Two photos that are stored 200 x 100, and are 100 x 200 when upright. A reviewer has drawn one box on each.

    A scan of two pages has an annotation too, which no tool's format can hold.
    """
    photos, exif = tmp_path_factory.mktemp("labelled") / "photos", Image.Exif()
    exif[0x0112] = 6
    for day, colour in {"day1": "red", "day2": "blue"}.items():
        (photos / day).mkdir(parents=True)
        Image.new("RGB", (200, 100), colour).save(photos / day / "a.jpg", exif=exif)
    pages = [Image.new("RGB", (64, 64), colour) for colour in ("green", "yellow")]
    pages[0].save(photos / "scan.tif", save_all=True, append_images=pages[1:])
    with new_service(features=tiny_features) as service:
        service.configure()
        load(service, photos)
        service.settle()
        for key, tag in {*PAIRS, ("photos/scan.tif#page=2", "fox")}:
            sql = "insert into tagrel.judgments (image_key, tag, relevant, box) values (:key, :tag, true, :box)"
            service.sql(sql, key=key, tag=tag, box=[0.1, 0.2, 0.5, 0.6] if (key, tag) in BOXED else None)
        service.settle()
        yield service, photos


def export(service, form, path, with_boxes=True):
    with service.engine.connect() as db:
        run, stream = DatasetExport(db, form, pytest.fail), io.StringIO()
        run.write(stream, path if FORMATS[form].files else None, False, with_boxes)
    if FORMATS[form].write:
        path.write_text(stream.getvalue())
    return run.counts


def imported(service, path):
    service.sql("delete from tagrel.user_tags")
    load_file(service, "tags", path, "photos")
    return set(map(tuple, service.sql("select image_key, tag from tagrel.user_tags")))


@pytest.mark.parametrize(
    ("form", "with_boxes", "expected"),
    [
        ("coco", True, BOXED),
        ("coco", False, PAIRS),
        ("cvat", True, PAIRS),
        ("fiftyone", True, BOXED),
        ("fiftyone", False, PAIRS),
        ("voc", True, PAIRS),
        ("yolo", True, BOXED),
    ],
)
def test_an_export_reads_back_as_what_it_said_it_holds(labelled, tmp_path, form, with_boxes, expected):
    service, _ = labelled
    counts = export(service, form, tmp_path / "out", with_boxes)
    assert (counts["boxes"], counts["left out"]) == (2 * with_boxes, len(PAIRS - expected))
    assert imported(service, tmp_path / "out") == expected


def test_boxes_are_in_each_formats_own_units_of_the_upright_picture(labelled, tmp_path):
    service, photos = labelled
    for form in FORMATS:
        export(service, form, tmp_path / form)
    coco, fiftyone, tasks = (json.loads((tmp_path / form).read_text()) for form in ("coco", "fiftyone", "label-studio"))
    assert coco["images"][0] == {"id": 1, "file_name": "day1/a.jpg", "width": 100, "height": 200}
    assert coco["annotations"][0]["bbox"] == [10, 40, 40, 80]
    assert fiftyone["labels"]["day1/a"][0]["bounding_box"] == [0.1, 0.2, 0.4, 0.4]
    box = etree.parse(tmp_path / "cvat").find("image/box")
    assert [float(box.get(edge)) for edge in ("xtl", "ytl", "xbr", "ybr")] == [10, 40, 50, 120]
    edges = etree.parse(tmp_path / "voc/Annotations/day1/a.xml").find("object/bndbox")
    assert {edge.tag: edge.text for edge in edges} == {"xmin": "11", "ymin": "41", "xmax": "50", "ymax": "120"}
    number, *shape = (tmp_path / "yolo/labels/train/day1/a.txt").read_text().split()
    assert list(map(float, shape)) == [0.3, 0.4, 0.4, 0.4]
    assert yaml.safe_load((tmp_path / "yolo/data.yaml").read_text())["names"][int(number)] == "fox"
    assert (tmp_path / "yolo/images/train/day1/a.jpg").read_bytes() == (photos / "day1/a.jpg").read_bytes()
    value = tasks[0]["predictions"][0]["result"][1]["value"]
    assert [value[key] for key in ("x", "y", "width", "height")] == [10, 20, 40, 40]


def test_label_studios_predictions_come_back_only_once_a_person_has_accepted_them(labelled, tmp_path):
    service, _ = labelled
    export(service, "label-studio", path := tmp_path / "tasks.json")
    assert imported(service, path) == set()
    path.write_text(path.read_text().replace('"predictions"', '"annotations"'))
    assert imported(service, path) == PAIRS


def test_a_models_annotations_do_not_come_back_as_owner_tags(learned, tmp_path):
    owner_tags = set(map(tuple, learned.sql("select image_key, tag from tagrel.user_tags")))
    learned.sql("update tagrel.scores set probability = 1 where probability > 0.9")
    assert export(learned, "fiftyone", tmp_path / "out")["images"] > 100
    assert set() < imported(learned, tmp_path / "out") <= owner_tags


def test_a_folder_is_written_only_where_it_does_no_harm(labelled, tmp_path):
    service, photos = labelled
    with pytest.raises(InputError, match="take these annotations for owner tags"):
        export(service, "voc", photos / "out")
    with pytest.raises(InputError, match="not empty"):
        export(service, "voc", photos.parent)
    with pytest.raises(InputError, match="holds only boxes"):
        export(service, "yolo", tmp_path / "out", with_boxes=False)
    assert not (tmp_path / "out").exists()


def test_the_command_says_what_it_left_out(labelled):
    result = labelled[0].run("export", "annotations", "--format", "coco")
    assert len(json.loads(result.stdout)["annotations"]) == 2
    assert "they have none: 1 annotations. --no-boxes" in result.stderr
    assert "annotations of documents and clips" in result.stderr


def test_labels_are_found_apart_from_their_images_and_followed_among_them(service, labelled, tmp_path):
    photos = tmp_path / "photos"
    photos.mkdir()
    for name in ("a.jpg", "b.jpg", "pier_18000000001_o.jpg"):
        shutil.copy(labelled[1] / "day1/a.jpg", photos / name)
    files = {"Annotations/a.xml": voc("fox"), "labels/train/b.txt": FIRST, "data.yaml": "names: [owl]"}
    for name, text in (files | {"photo_18000000001.json": flickr("pier")}).items():
        (tmp_path / "apart" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "apart" / name).write_text(text)
    load(service, photos)
    expected = {("photos/a.jpg", "fox"), ("photos/b.jpg", "owl"), ("photos/pier_18000000001_o.jpg", "pier")}
    assert imported(service, tmp_path / "apart") == expected
    assert imported(service, tmp_path / "apart/data.yaml") == {("photos/b.jpg", "owl")}

    service.sql("delete from tagrel.user_tags")
    (photos / "b.txt").write_text(FIRST)
    for name in ("owl", "barn owl"):
        (photos / "classes.txt").write_text(name)
        load(service, photos)
        assert service.column("select tag from tagrel.user_tags") == [name]
