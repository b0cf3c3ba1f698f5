"""The files of labelling tools, Flickr and image boards, on their way in."""

import csv
import gzip
import io
import json
from pathlib import Path

import pytest

from tagrel_index.errors import InputError
from tagrel_index.formats.folders import scan
from tagrel_index.formats.labels.records import ReadOptions, read_records
from tagrel_index.formats.photos.keywords import read_keywords
from tests.formats.test_products import by_image

EXPECTED = {"a.jpg": ["fox", "tree stump"], "b.jpg": ["fox"]}
COCO = {
    "images": [{"id": n, "file_name": name, "width": 9, "height": 9} for n, name in enumerate([*EXPECTED, "c.jpg"])],
    "annotations": [{"image_id": image, "category_id": kind} for image, kind in [(0, 4), (1, 4), (0, 9), (0, 4)]],
    "categories": [{"id": 9, "name": "tree stump"}, {"id": 4, "name": "fox"}],
}
SEGMENTS = [{"image_id": 0, "segments_info": COCO["annotations"][::2]}, COCO["annotations"][1]]
UNUSED = [{"id": -n, "file_name": f"{n}.jpg", "width": 9, "height": 9} for n in range(1, 1500)]


def task(image, *values, **more):
    annotation = {"result": [{"from_name": "what", "value": value} for value in values], **more}
    guess = {"result": [{"value": {"choices": ["a guess"]}}]}
    return {"data": {"note": "day 1", "photo": image}, "annotations": [annotation], "predictions": [guess]}


def as_csv(rows):
    writer = csv.DictWriter(text := io.StringIO(), sorted({key for row in rows for key in row}))
    writer.writeheader()
    writer.writerows({key: v if isinstance(v, str) else json.dumps(v) for key, v in row.items()} for row in rows)
    return text.getvalue()


BOOKKEEPING = {"annotation_id": 1, "annotator": 1, "lead_time": 2.5}
SHORT_TASKS = [
    {**BOOKKEEPING, "image": "a.jpg", "what": {"choices": ["fox", "tree stump"]}},
    {**BOOKKEEPING, "image": "b.jpg", "what": "fox", "where": [{"x": 1, "rectanglelabels": ["fox"]}]},
    {**BOOKKEEPING, "image": "c.jpg"},
]
EXPORTS = {
    "coco": COCO,
    "coco backwards": dict(reversed(COCO.items())),
    "coco panoptic": COCO | {"annotations": SEGMENTS},
    "coco with many images first": COCO | {"images": UNUSED + COCO["images"]},
    "coco gzipped": gzip.compress(json.dumps(COCO).encode("utf-8-sig")),
    "cvat": """<annotations><version>1.1</version><meta><label><name>unused</name></label></meta>
        <image name="a.jpg"><skeleton label="fox"><points label="paw"/></skeleton><polygon label="tree stump"/></image>
        <image name="b.jpg"><tag label="fox"><attribute name="age">young</attribute></tag></image>
        <image name="c.jpg"/></annotations>""",
    "label studio": [
        task("a.jpg", {"x": 1, "rectanglelabels": ["fox"]}, {"x": 1, "choices": ["hidden"]}),
        task("a.jpg", {"taxonomy": [["plant", "tree stump"]]}),
        task("b.jpg", {"choices": ["fox"]}, {"text": ["a remark"]}),
        task("c.jpg", {"choices": ["fox"]}, was_cancelled=True),
    ],
    "label studio json-min": SHORT_TASKS,
    "label studio csv": as_csv(SHORT_TASKS),
    "fiftyone numbers": {"labels": {"a.jpg": [1, 0], "b.jpg": "1", "c.jpg": None}, "classes": ["tree stump", "fox"]},
    "fiftyone detections": {
        "classes": None,
        "labels": {name: [{"label": tag, "bounding_box": [0, 0, 1, 1]} for tag in EXPECTED[name]] for name in EXPECTED},
    },
    "fiftyone samples": {
        "samples": [
            {
                "filepath": name,
                "tags": ["validation"],
                "truth": {"_cls": "Detections", "detections": [{"_cls": "Detection", "label": tag} for tag in tags]},
                "guess": {"_cls": "Classification", "label": "dog", "confidence": 0.7},
            }
            for name, tags in EXPECTED.items()
        ]
    },
}


def saved(export):
    return export if isinstance(export, str | bytes) else json.dumps(export)


@pytest.mark.parametrize("form", EXPORTS)
def test_every_tools_export_gives_the_same_rows(read, form):
    assert by_image(read("tags", saved(EXPORTS[form]))) == EXPECTED
    assert by_image(read("judgments", saved(EXPORTS[form]))) == EXPECTED


def test_a_models_predictions_are_no_tags_unless_asked_for(read, caplog):
    scored = [{"image_id": 0, "category_id": 4, "score": 0.8}, {"image_id": 0, "category_id": 9, "score": 0}]
    content = saved(COCO | {"annotations": scored})
    assert read("tags", content) == []
    assert "passed over 1 labels" in caplog.text
    assert read("tags", content, columns={"relevant": ""}) == [("a.jpg", "fox", 1)]


def test_cocos_captions_are_captions(read):
    content = saved({"images": COCO["images"], "annotations": [{"image_id": 1, "caption": "A fox. "}]})
    assert read("captions", content) == [("b.jpg", "A fox.")]


def test_a_list_of_images_with_tags_of_their_own_is_still_a_plain_table(read):
    assert read("tags", saved({"images": [COCO["images"][0] | {"tags": ["fox"]}]})) == [("a.jpg", "fox", 1)]


def test_label_studios_plain_columns_are_not_guessed_at(read):
    content = as_csv([{**BOOKKEEPING, "image": "a.jpg", "animal": "fox", "sky": "grey", "camera": "north"}])
    with pytest.raises(InputError, match="--column tag=animal,camera,sky"):
        read("tags", content)
    assert by_image(read("tags", content, columns={"tag": "animal,sky"})) == {"a.jpg": ["fox", "grey"]}


@pytest.mark.parametrize(
    ("kind", "export", "cause"),
    [
        ("tags", COCO | {"categories": COCO["categories"][1:]}, "image 0: .*category_id 9"),
        ("tags", COCO | {"images": COCO["images"][1:]}, "image 0: .*no image has"),
        ("tags", COCO | {"images": [7]}, "begins as a COCO file"),
        ("tags", saved(COCO)[:-20], "not valid JSON"),
        ("clicks", COCO, "a COCO file, which holds no clicks"),
        ("tags", {"classes": ["fox"], "labels": {"a": -1}}, "image a: there is no class -1"),
        ("tags", "<annotations><version/><track label='fox'/></annotations>", "CVAT for images"),
        ("tags", "<annotation><object><name>fox</object></annotation>", "not well-formed"),
    ],
    ids=range(8),
)
def test_a_broken_export_is_refused_with_its_cause_and_no_useless_flag(read, kind, export, cause):
    with pytest.raises(InputError, match=rf"data\.csv.*{cause}") as refusal:
        read(kind, saved(export))
    assert "--" not in str(refusal.value)


def voc(*tags):
    objects = "".join(f"<object><name>{tag}</name><part><name>head</name></part></object>" for tag in tags)
    return f"<annotation><filename>stale.jpg</filename>{objects}</annotation>"


def flickr(*tags):
    return json.dumps({"name": "At dusk", "date_imported": "2020", "tags": [{"tag": tag} for tag in tags]})


BOTH, FIRST, POLYGON = "0 .5 .5 .2 .2\n1 .5 .5 .2 .2\n0 .1 .1 .1 .1\n", "0 .5 .5 .2 .2", "0 .1 .1 .2 .2 .1 .3\n"
# In each, the first image has both tags, the second has one, and any other has none.
FOLDERS = {
    "voc beside": (["a.jpg", "b.png", "c.jpg"], {"a.xml": voc("fox", "no"), "b.xml": voc("fox"), "c.xml": "<clip/>"}),
    "voc devkit": (
        ["JPEGImages/a.jpg", "JPEGImages/b.jpg", "SegmentationClass/a.png"],
        {"Annotations/a.xml": voc("fox", "no"), "Annotations/b.xml": voc("fox")},
    ),
    "ultralytics": (
        ["images/train/a.jpg", "images/val/a.jpg", "images/test/a.jpg"],
        {"labels/train/a.txt": BOTH, "labels/val/a.txt": POLYGON, "data.yaml": "names:\n  1: no\n  0: fox\n"},
    ),
    "roboflow": (
        ["train/images/a.jpg", "valid/images/a.jpg"],
        {"train/labels/a.txt": BOTH, "valid/labels/a.txt": FIRST, "animals.yaml": "nc: 2\nnames: ['fox', 'no']"},
    ),
    "darknet": (["obj/a.jpg", "obj/b.jpg"], {"obj/a.txt": BOTH, "obj/b.txt": FIRST, "obj.names": "fox\r\nno\r\n"}),
    "decimal commas": (
        ["a.jpg", "b.jpg"],
        {"a.txt": BOTH.replace(".", "0,"), "b.txt": "0 0,5 0,5 0,2 0,2 1,0", "classes.txt": "fox\nno"},
    ),
    "flickr": (
        ["data-1/pier-2_18000000001_o.jpg", "data-2/18000000002_0a1b2c3d4e_o.jpg"],
        {"part1/photo_18000000001.json": flickr("fox", "no"), "part2/photo_18000000002.json": flickr("fox")},
    ),
}


def lay_out(top, photo, images, files):
    for image in images:
        photo(image)
    for name, text in files.items():
        (top / name).parent.mkdir(parents=True, exist_ok=True)
        (top / name).write_text(text)


def tags_in(path, **options):
    return by_image((record.image, *record.values) for record in read_records("tags", path, ReadOptions(**options)))


@pytest.mark.parametrize("form", FOLDERS)
def test_a_folder_gives_each_image_the_labels_of_its_own_file(tmp_path, photo, form):
    images, files = FOLDERS[form]
    lay_out(tmp_path, photo, images, files)
    assert tags_in(tmp_path) == {images[0]: ["fox", "no"], images[1]: ["fox"]}
    assert not scan(tmp_path).skipped


def test_a_label_file_that_fits_the_images_of_two_folders_is_given_to_neither(tmp_path, photo):
    lay_out(tmp_path, photo, ["day1/a.jpg", "day2/a.jpg"], {"Annotations/a.xml": voc("fox")})
    found = scan(tmp_path)
    assert [file.beside.labels for file in found.files] == [(), ()]
    assert found.other_kinds == {".xml": 1}


def test_the_splits_of_an_export_name_their_own_images(tmp_path, photo):
    files = {"annotations/instances_val.json": saved(COCO), "test/metadata.jsonl": '{"file_name":"a.jpg","tag":"x"}'}
    lay_out(tmp_path, photo, ["images/val/a.jpg", "images/val/b.jpg", "test/a.jpg"], files | {"sales.csv": "a,b\n1,2"})
    found = {str(Path(name).relative_to(tmp_path.resolve())): tags for name, tags in tags_in(tmp_path).items()}
    assert found == {"images/val/a.jpg": ["fox", "tree stump"], "images/val/b.jpg": ["fox"], "test/a.jpg": ["x"]}


def test_notes_and_tables_about_other_things_do_not_stop_a_folders_keywords(tmp_path, photo, caplog):
    notes = "Shutter counts\nby month\n2024 310 120 95 400\n"
    lay_out(tmp_path, photo, ["a.jpg"], {"a.txt": "fox", "notes.txt": notes, "metadata.csv": "file,iso\na.jpg,100"})
    assert tags_in(tmp_path) == {"a.jpg": ["fox"]}
    assert "metadata.csv: no row names the columns image, tag" in caplog.text


def test_wrong_class_numbers_and_missing_names_are_explained(tmp_path, photo):
    lay_out(tmp_path, photo, [], {"set/labels/a.txt": BOTH, "set/labels/b.txt": FIRST})
    with pytest.raises(InputError, match=r"nothing names the classes; put data\.yaml"):
        tags_in(tmp_path / "set/labels")
    for classes in ("fox\n", "fox\n\nowl\n"):
        (tmp_path / "set/classes.txt").write_text(classes)
        with pytest.raises(InputError, match=r"a\.txt, line 2: .*classes\.txt names no class 1"):
            tags_in(tmp_path / "set/labels")
    assert tags_in(tmp_path / "set/labels", on_bad_row=lambda error: None) == {"b": ["fox"]}


@pytest.mark.parametrize("joiner", ["\n", ", ", " "])
def test_emoticons_in_a_tag_file_stay_whole(photo, tmp_path, joiner):
    tags = ["blue_sky", ";d", ";)", ";_;", "^^;", "?", "!?", "??", "|_|", ">_<", "...", ":3"]
    tags += ["steins;gate", "love live!"] * (joiner != " ")
    (tmp_path / "a.txt").write_text(joiner.join(tags))
    assert read_keywords(photo()).tags == tags


@pytest.mark.parametrize(
    "document",
    [
        {"tag_string": "blue_sky >_< ?"},
        {"tags": " blue_sky &gt;_&lt; ? "},
        {"tags": {"general": ["blue_sky", ">_<"], "meta": ["?"]}},
    ],
)
def test_an_image_boards_json_gives_its_tags(photo, tmp_path, document):
    (tmp_path / "a.jpg.json").write_text(json.dumps(document))
    assert read_keywords(photo()).tags == ["blue_sky", ">_<", "?"]
