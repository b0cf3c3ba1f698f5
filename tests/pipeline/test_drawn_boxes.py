"""A box is part of a judgment, and goes wherever that goes."""

import io
import json

import numpy as np
import pytest
from PIL import Image, ImageEnhance
from sqlalchemy.exc import IntegrityError

from tagrel_index.errors import InputError
from tagrel_index.formats.tables.output import write_rows
from tagrel_index.store.review import review_history
from tests.pipeline.loading import load, load_rows

LOGO, OTHER = [0.125, 0.25, 0.5, 0.375], [0.5, 0.5, 0.75, 1]


def judge(service, relevant, box=None, tag="logo", key="dog/0"):
    sql = "insert into tagrel.judgments (image_key, tag, relevant, box) values (:key, :tag, :yes, :box) returning id"
    return service.value(sql, key=key, tag=tag, yes=relevant, box=box)


def drawn(service):
    return service.column("select array[xmin, ymin, xmax, ymax] from tagrel.tag_boxes where drawn")


def test_the_latest_box_counts_while_the_answer_is_yes(learned):
    judge(learned, True, LOGO)
    judge(learned, True)
    assert drawn(learned) == [LOGO]
    second = judge(learned, True, OTHER, tag="LOGO")
    assert drawn(learned) == [OTHER]
    no, yes = judge(learned, False), judge(learned, True)
    assert drawn(learned) == []
    learned.sql("delete from tagrel.judgments where id in :ids", ids=(second, no, yes))
    assert drawn(learned) == [LOGO]

    learned.settle()
    learned.sql("select tagrel.alias_tag('logo', 'dog')")
    assert learned.column("select tag from tagrel.tag_boxes") == ["dog"]
    learned.sql("update tagrel.judgments set relevant = false")
    assert learned.column("select box from tagrel.judgments") == [None, None]

    for relevant, box in [(False, LOGO), (True, [0, 0, 1]), (True, [0.5, 0, 0.5, 1]), (True, [0, 0, 1, None])]:
        with pytest.raises(IntegrityError, match="a_box"):
            judge(learned, relevant, box)


def test_a_new_box_makes_its_tag_due_although_the_answer_stays(learned):
    judge(learned, True, tag="dog")
    learned.settle()
    before = learned.versions()
    judge(learned, True, LOGO, tag="dog")
    learned.settle()
    assert learned.versions() == before | {"dog": before["dog"] + 1}


def test_the_api_takes_lists_and_undoes_boxes(learned):
    client, answer = learned.client(), {"image": "dog/0", "tag": "logo", "relevant": True}

    def post(**more):
        return client.post("/api/v1/judgments", json=answer | more)

    assert [post(box=box).json()["added"] for box in (None, LOGO, LOGO, None)] == [1, 1, 0, 0]
    [last] = post(box=OTHER).json()["ids"]
    assert [row["box"] for row in client.get("/api/v1/judgments").json()["results"]] == [OTHER, LOGO, None]
    client.delete(f"/api/v1/judgments/{last}")
    assert client.get("/api/v1/boxes?key=dog/0&tag=Logo").json()["results"] == [
        {"image": "dog/0", "tag": "logo", "xmin": 0.125, "ymin": 0.25, "xmax": 0.5, "ymax": 0.375, "drawn": True}
    ]
    assert "fractions" in post(box=[10, 20, 200, 300]).json()["detail"]
    assert "only a yes" in post(box=LOGO, relevant=False).json()["detail"]
    sliver = [0.5, 0.5, 0.50000001, 0.6]
    assert post(box=sliver).status_code == 422


@pytest.mark.parametrize("form", ["csv", "json"])
def test_boxes_leave_and_return_with_the_judgments(learned, form):
    assert load_rows(learned, "judgments", "image,tag,relevant\ndog/0,logo,yes\n").added == 1
    boxed = 'image,tag,relevant,box\ndog/0,logo,yes,"0.125,0.25,0.5,0.375"\ndog/1,logo,no,\n'
    assert [load_rows(learned, "judgments", boxed).added for _ in range(2)] == [2, 0]
    with learned.engine.connect() as db:
        listed = review_history.listed(db, review_history.Filter())
        header = ["id", "image", "tag", "relevant", "reviewer", "judged_at", "box"]
        write_rows(header, listed, printed := io.StringIO(), form)
    learned.sql("delete from tagrel.judgments")
    assert load_rows(learned, "judgments", printed.getvalue()).added == 3
    assert drawn(learned) == [LOGO]
    for row, cause in [("yes,1 2 3 4", "fractions"), ("no,0 0 1 1", "only a yes")]:
        with pytest.raises(InputError, match=f"row 2: .*{cause}"):
            load_rows(learned, "judgments", f"image,tag,relevant,box\ndog/0,logo,{row}\n")


def scene(seed):
    """A simulated picture, with pure red in LOGO."""
    blotches = np.random.default_rng(seed).integers(0, 200, (6, 8, 3), dtype=np.uint8)
    picture = Image.fromarray(blotches).resize((160, 120))
    picture.paste("red", (20, 30, 80, 45))
    return picture


def test_a_box_follows_the_edits_of_its_picture(colour_service):
    def edited(picture, orientation=1):
        exif, content = Image.Exif(), io.BytesIO()
        exif[274] = orientation
        picture.save(content, "JPEG", exif=exif)
        colour_service.sql("select tagrel.add_image('a', content => :content)", content=content.getvalue())
        colour_service.settle()
        return drawn(colour_service)

    edited(scene(0))
    judge(colour_service, True, LOGO, key="a")
    assert edited(ImageEnhance.Contrast(scene(0).resize((80, 60))).enhance(1.3)) == [LOGO]
    assert edited(scene(0), orientation=6) == [[0.625, 0.125, 0.75, 0.5]]
    assert edited(scene(0).transpose(Image.Transpose.FLIP_LEFT_RIGHT)) == [[0.5, 0.25, 0.875, 0.375]]
    assert edited(scene(0).crop((16, 16, 120, 100))) == edited(scene(1)) == []
    assert colour_service.annotations("a") == ["logo"]
    assert edited(scene(0), orientation=3) == [[0.5, 0.625, 0.875, 0.75]]
    colour_service.sql("update tagrel.judgments set relevant = true")  # which gives it a new id
    assert drawn(colour_service) == [[0.5, 0.625, 0.875, 0.75]]
    colour_service.sql("update tagrel.judgments set box = :box", box=OTHER)
    assert drawn(colour_service) == [OTHER]

    for removal, orientation in [("truncate tagrel.judgments", 6), ("delete from tagrel.images", 8)]:
        judge(colour_service, True, LOGO, key="a")
        edited(scene(0), orientation)
        assert colour_service.sql("table tagrel.moved_boxes")
        colour_service.sql(removal)
        assert not colour_service.sql("table tagrel.moved_boxes")


def test_the_commands_take_a_box_and_export_it(colour_service, tmp_path):
    (folder := tmp_path / "photos").mkdir()
    scene(0).save(folder / "a.jpg")
    load(colour_service, folder)
    colour_service.run("judgments", "add", "a.jpg", "logo", "yes", "--box", "0.125,0.25,0.5,0.375")
    [row] = json.loads(colour_service.run("export", "boxes", "--json").stdout)
    assert list(row.values()) == ["photos/a.jpg", "logo", *LOGO, True]
    colour_service.run("export", "boxes", "--format", "xmp")
    assert "<mwg-rs:Name>logo<" in (folder / "a.jpg.xmp").read_text()
