"""Copies of simulated pictures are grouped, and look-alikes are not."""

import io

import numpy as np
import pytest
from PIL import Image, ImageDraw

from benchmarks.duplicates import precision_and_recall
from benchmarks.planted import KINDS, planted_copy
from tagrel_index.evidence.sources import fold_groups
from tagrel_index.store.inputs import feature_sets
from tests.service import COLOURS, colour_image, products

ADD = "select tagrel.add_image(:key, content => :content, item => :item)"


def shirt(colour, badge=None):
    """A simulated product photo, always in the same pose."""
    image = Image.new("RGB", (180, 240), "white")
    draw = ImageDraw.Draw(image)
    draw.ellipse((70, 20, 110, 66), "tan")
    draw.polygon([(55, 66), (125, 66), (155, 120), (130, 125), (128, 205), (52, 205), (50, 125), (25, 120)], colour)
    if badge:
        draw.rectangle((95, 90, 112, 107), badge)
    saved = io.BytesIO()
    image.save(saved, "PNG")
    return saved.getvalue()


def groups(service):
    return service.column(
        "select array_agg(image_key order by image_key) from tagrel.duplicates group by group_id order by 1"
    )


def test_copies_are_grouped_share_a_fold_and_leave_when_they_change(colour_service, client_of):
    service, rng = colour_service, np.random.default_rng(0)
    shirts = {"navy": shirt("navy"), "badge": shirt("navy", "gold"), "green": shirt("darkgreen"), "red": shirt("red")}
    for key, content in shirts.items():
        service.sql(ADD, key=key, content=content, item="one" if key in ("navy", "red") else None)
    service.settle()
    assert groups(service) == []
    for kind in KINDS:
        service.sql(ADD, key=f"navy {kind}", content=planted_copy(shirts["navy"], kind, rng), item=None)
    service.sql(ADD, key="green again", content=shirts["green"], item=None)
    service.settle()
    navy = sorted(["navy", *(f"navy {kind}" for kind in KINDS)])
    assert groups(service) == [["green", "green again"], navy]
    assert [group["images"] for group in client_of(service).get("/api/v1/duplicates?key=navy").json()["results"]] == [
        navy
    ]
    assert [row["image"] for row in service.table("duplicates", "green")] == ["green", "green again"]

    with service.engine.connect() as db:
        loaded = service.bench.collections.load(db, feature_sets.active(db), None, [])
    keys, ids = zip(*service.sql("select key, id from tagrel.images"), strict=True)
    folds = dict(zip(keys, fold_groups(loaded.collection)[loaded.rows_of(ids)], strict=True))
    assert {key for key in folds if folds[key] == folds["navy"]} == {*navy, "red"}

    service.sql(ADD, key="green again", content=shirt("orange"), item=None)
    service.sql("delete from tagrel.images where key = 'navy'")
    service.settle()
    assert groups(service) == [navy[1:]]


def test_an_image_that_is_no_copy_stays_apart_until_that_is_undone(colour_service, client_of):
    service, client, rng = colour_service, client_of(colour_service), np.random.default_rng(0)
    service.add_pictures({key: planted_copy(shirt("navy"), "resized", rng) for key in "abc"})
    service.settle()
    assert client.post("/api/v1/duplicates/separate", json={"images": list("abc")}).status_code == 422
    assert client.post("/api/v1/duplicates/separate", json={"images": ["none"]}).status_code == 404
    for _ in range(2):
        client.post("/api/v1/duplicates/separate", json={"images": ["c"]}).raise_for_status()
        assert groups(service) == [["a", "b"]]

    # A newcomer that is like both sides must not bring them together, nor may new pixels or a fresh comparison.
    service.add_pictures({"d": shirt("navy")})
    service.sql(ADD, key="c", content=shirt("navy"), item=None)
    service.settle()
    service.sql("update tagrel.images set key = 'c moved' where key = 'c'")
    for _ in range(2):
        assert [sorted(set(group) - {"d"}) for group in groups(service) if "a" in group] == [["a", "b"]]
        service.sql(
            "update tagrel.fingerprints set fingerprint = null, group_id = null; select tagrel._enqueue('match')"
        )
        service.settle()
    assert client.get("/api/v1/duplicates/separate").json()["results"] == [{"image": "c moved", "others": ["a", "b"]}]

    service.run("duplicates", "c moved", "--separate", "--undo")
    service.settle()
    assert groups(service) == [["a", "b", "c moved", "d"]]


def test_the_copy_that_is_kept_takes_over_what_people_gave_the_others(colour_service, client_of):
    service, client = colour_service, client_of(colour_service)
    service.add_pictures({"kept": shirt("navy"), "spare": shirt("navy"), "late": shirt("navy"), "other": shirt("red")})
    service.sql(
        """
        insert into tagrel.user_tags values ('kept', 'colour:navy'), ('spare', 'colour:black'), ('spare', 'Summer');
        insert into tagrel.captions values ('kept', 'A shirt'), ('spare', 'A shirt'), ('spare', 'Cotton');
        insert into tagrel.judgments (image_key, tag, relevant, reviewer, box) values
            ('spare', 'shirt', true, 'Ann', '{0,0,0.5,0.5}'), ('spare', 'hat', true, 'Ann', null),
            ('kept', 'hat', false, 'Bob', null);
        update tagrel.images set item = 'SKU 7' where key = 'spare';
        select tagrel.add_field('colour')
        """
    )
    service.settle()
    summary = client.get("/api/v1/duplicates/keep?key=kept").json()["summary"]
    for said in ("2 other images will be removed", "2 owner tags and 2 judgments", "leaves SKU 7 without a picture"):
        assert said in summary
    assert client.post("/api/v1/duplicates/keep", json={"key": "kept", "remove": ["spare", "other"]}).status_code == 422
    for removed in (1, 0):
        assert client.post("/api/v1/duplicates/keep", json={"key": "kept", "remove": ["spare"]}).json() == {
            "removed": removed
        }
    assert groups(service) == [["kept", "late"]]
    shown = service.column("select tag from tagrel.image_tags where image_key = 'kept' and shown and source <> 'model'")
    assert set(shown) == {"colour:navy", "Summer", "shirt"}
    assert service.sql("select reviewer, box from tagrel.judgments order by id") == [("Ann", None)] * 2 + [
        ("Bob", None)
    ]
    assert service.column("select text from tagrel.captions order by 1") == ["A shirt", "Cotton"]
    service.settle()


def saved(image, form="PNG", **options):
    content = io.BytesIO()
    image.save(content, form, **options)
    return content.getvalue()


@pytest.mark.parametrize("each", [4, 45])
def test_a_photo_in_three_sizes_is_one_group_however_often_each_is_there(colour_service, each):
    photo, rng = Image.open(io.BytesIO(shirt("navy", "gold"))), np.random.default_rng(0)
    sizes = [photo.resize(size) for size in ((180, 240), (90, 120), (60, 80))]
    contents = {f"{size.width}/{n}": saved(size, "JPEG", quality=98 - n % 4) for size in sizes for n in range(each)}
    colour_service.add_pictures({key: contents[key] for key in rng.permutation(list(contents)).tolist()})
    colour_service.settle()
    assert list(map(set, groups(colour_service))) == [set(contents)]


def test_a_blank_picture_is_nobodys_copy(colour_service):
    grain = Image.fromarray(np.random.default_rng(0).integers(0, 9, (64, 64, 3), np.uint8))
    blanks = [Image.new("RGB", (64, 64), "white"), Image.new("RGBA", (90, 60)), Image.new("L", (64, 64)), grain]
    colour_service.add_pictures({str(number): saved(blank) for number, blank in enumerate(blanks)})
    colour_service.settle()
    assert groups(colour_service) == []


def learned(service):
    """What the models make of the images that are no copies."""
    sql = "select image_key, tag, probability from tagrel.relevance where image_key !~ '^copy' order by 1, 2"
    return service.sql(sql)


def test_copies_teach_what_one_picture_does_and_each_is_doubted(new_service, tiny_features):
    rng, results = np.random.default_rng(0), []
    photos = {f"{colour}/{number}": colour_image(colour, number) for colour in COLOURS for number in range(15)}
    for count in (0, 40):
        with new_service(features=tiny_features) as service:
            service.configure()
            copies = {f"copy/{n}": planted_copy(photos["red/0"], "resized", rng) for n in range(count)}
            service.add_pictures(photos | copies)
            # The picture is tagged wrongly either on its original, or on all its copies and only there.
            wrong = list(copies) or ["red/0"]
            tags = [(key, key.partition("/")[0]) for key in photos if key != "red/0"] + [(key, "blue") for key in wrong]
            keys, names = map(list, zip(*tags, strict=True))
            service.sql("insert into tagrel.user_tags select * from unnest(:keys, :names)", keys=keys, names=names)
            service.settle()
            results.append([row for row in learned(service) if row[0] != "red/0"])
            held_out = """
                select key, score from tagrel._held_out_scores join tagrel.images on id = image_id
                join tagrel._active_models using (model_id) where tag = 'blue' and key = any (:keys)
            """
            scores = dict(service.sql(held_out, keys=wrong))
            assert (scores.keys(), len(set(scores.values()))) == (set(wrong), 1)
            assert set(service.column("select image_key from tagrel.suspect_tags")) == set(wrong)
    assert results[0] == results[1] != []


def test_equal_vectors_are_one_example_of_a_field_and_their_verdicts_are_counted(new_service):
    images = products()
    copies = {f"copy/{n}": (images["red/hat/15"][0], ["colour:blue", "colour:green"]) for n in range(200)}
    with new_service(features="vectors") as service:
        service.configure()
        service.add_vectors(images | copies)
        judge = "insert into tagrel.judgments (image_key, tag, relevant) values (:key, 'type:hat', :relevant)"
        for number, relevant in enumerate([False, True, True]):
            service.sql(judge, key=f"copy/{number}", relevant=relevant)
        service.settle()
        with service.engine.connect() as db:
            collection = service.bench.collections.load(db, feature_sets.active(db), None, []).collection
    assert len(collection.vectors) == len(images)
    assert collection.judgments.data.tolist() == [1]
    assert collection.fields.keys() == {"colour", "type"}
    assert collection.evidence["owner"][:, [collection.tags.index("colour:blue")]].nnz == 3 * 12 + 1


@pytest.mark.slow
@pytest.mark.parametrize("name", ["fashion", "mirflickr"])
def test_planted_copies_of_real_photos_are_found(colour_service, shared_data, name):
    figures = precision_and_recall(colour_service, shared_data / name / "uploads", photos=600, planted=120)
    assert figures["precision"] >= 0.95
    assert figures["recall"] >= 0.9
