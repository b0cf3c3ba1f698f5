"""Searching by a detail, among simulated pictures of which some have one small square of colour."""

import io

import numpy as np
import pytest
from PIL import Image
from sqlalchemy.exc import DataError

from tagrel_index.features.crops import find_sources
from tagrel_index.features.decoding import decode, preview_bytes
from tagrel_index.scoring.windows import BITS, fractions, unpacked
from tagrel_index.store.inputs import feature_sets, vectors, windows
from tests.features import tiny_windows

SCENES = {
    f"{thing}/{number}": tiny_windows.scene(thing, [number, kind])
    for kind, thing in enumerate(["red", "green", None])
    for number in range(12)
}
RED = {key for key in SCENES if key.startswith("red")}
PATCH = 1 / tiny_windows.SIDE + 0.01


@pytest.fixture(scope="module")
def scenes(new_service):
    with pytest.MonkeyPatch.context() as patch, new_service() as service:
        service.configure(features=tiny_windows.install(patch), starter_vocabulary=False)
        # The first 30 images get sketches, and the others come too late for them.
        service.sql("create or replace function tagrel._vectors_for_a_centre() returns integer language sql return 30")
        sql = "insert into tagrel.images (key, content) select * from unnest(:keys, :contents)"
        service.sql(sql, keys=list(SCENES), contents=[content for content, _ in SCENES.values()])
        service.settle()
        service.sql("update tagrel.vectors set signs = null where image_id % 6 = 0")
        yield service


def found(service, arguments, **parameters):
    return dict(service.sql(f"select image_key, box from tagrel.search({arguments})", **parameters))


def assert_on_their_things(boxes):
    np.testing.assert_allclose(list(boxes.values()), [SCENES[key][1] for key in boxes], atol=PATCH)


def test_a_phrase_finds_a_small_thing_and_says_where(scenes):
    scenes.sql("select tagrel._ask_for_phrase('something red')")
    scenes.step()
    in_sql = found(scenes, "phrase => 'something red', max_rows => 12")
    assert in_sql.keys() == RED
    assert_on_their_things(in_sql)
    hits = scenes.client().get("/api/v1/search?text=something red&limit=12").json()["results"]
    assert [(hit["image"], hit["box"]) for hit in hits] == list(in_sql.items())
    assert scenes.client().get("/?text=something red").text.count("<rect") >= len(RED)


def test_the_scores_are_the_mean_of_two_cosines(scenes):
    with scenes.engine.connect() as db:
        stored = feature_sets.active(db)
        ids, matrix = vectors.read(db, stored, scenes.column("select id from tagrel.images order by 1"))
        own = windows.read(db, stored.id, ids)
    direction, weights = matrix[3], np.random.default_rng(0).normal(size=BITS)
    cosines = unpacked(own["signs"]) @ weights / np.linalg.norm(weights) / np.sqrt(BITS)
    sql = "select score, box from tagrel.search(like_vector => :vector, window_weights => :weights) order by image_id"
    scores, boxes = zip(*scenes.sql(sql, vector=direction.tolist(), weights=weights.tolist()), strict=True)
    np.testing.assert_allclose(scores, (matrix @ direction + cosines.max(axis=1)) / 2, atol=0.01)
    best = fractions(own["boxes"][np.arange(len(ids)), cosines.argmax(axis=1)])
    assert np.isclose(boxes, best).all(axis=1).mean() > 0.6  # rounding the weights decides a close call


def test_a_box_finds_its_like_in_other_pictures(scenes):
    box = list(SCENES["red/0"][1])
    boxed = "like_image => 'red/0', like_box => :box, max_rows => 11"
    assert found(scenes, boxed, box=box).keys() == RED - {"red/0"}
    assert found(scenes, "like_image => 'red/0', max_rows => 11").keys() != RED - {"red/0"}
    assert_on_their_things(found(scenes, boxed, box=box))
    assert list(found(scenes, boxed + ", among => '{green/1,red/5}'", box=box)) == ["red/5", "green/1"]

    client, pages = scenes.client(), []
    address = f"/api/v1/search?like=red/0&box={','.join(map(str, box))}&limit=4"
    for _ in range(3):
        page = client.get(address).json()
        pages, address = pages + [hit["image"] for hit in page["results"]], page["next"]
    assert pages[:11] == list(found(scenes, boxed, box=box))
    assert "Find more like it" in client.get("/image?key=red/0").text

    for arguments, cause in [
        ("like_image => 'red/0', like_box => '{1,2,3,4}'", "fractions"),
        ("'{red}', like_box => '{0,0,1,1}'", "like_image"),
        ("like_vector => array_fill(1, '{32}'), window_weights => '{1}'", "512 finite"),
    ]:
        with pytest.raises(DataError, match=cause):
            found(scenes, arguments)
    assert client.get("/api/v1/search?like=red/0&box=1,2").status_code == 422


def test_only_so_many_images_have_their_windows_read(scenes):
    with scenes.engine.connect() as db:  # which rolls back
        db.exec_driver_sql(
            "create or replace function tagrel._images_for_a_detail() returns integer language sql return 5"
        )
        db.exec_driver_sql("update tagrel.vectors set signs = substring(details for 32) where signs is null")
        read = (
            "select idx_tup_fetch + seq_tup_read from pg_stat_xact_user_tables where relid = 'tagrel.windows'::regclass"
        )
        before = db.exec_driver_sql(read).scalar()
        db.exec_driver_sql("select tagrel.search(like_image => 'red/0', like_box => '{0,0,0.5,0.5}', max_rows => 1)")
        assert db.exec_driver_sql(read).scalar() - before <= 2 * 5 + 2


def crop_of(picture, box, width):
    left, top, right, bottom = np.multiply(box, picture.size * 2).tolist()
    content = io.BytesIO()
    size = width, round(width * (bottom - top) / (right - left))
    picture.resize(size, box=(left, top, right, bottom)).save(content, "JPEG")
    return content.getvalue()


def test_a_crop_finds_its_source_first_and_then_its_like(scenes):
    key = next(key for key in sorted(RED) if min(SCENES[key][1]) > 0.05 and max(SCENES[key][1]) < 0.95)
    box = np.add(SCENES[key][1], [-0.04, -0.04, 0.04, 0.04])
    client = scenes.client()
    page = client.post("/api/v1/search?limit=1", files={"file": crop_of(decode(SCENES[key][0]), box, 100)}).json()
    [source] = page["results"]
    assert (source["image"], source["score"], source["box"]) == (key, 1, pytest.approx(box, abs=0.02))

    def images(address):
        return [hit["image"] for hit in client.get(address).json()["results"]]

    again = f"/api/v1/search?picture={page['picture']}"
    assert set(images(f"{again}&limit=4")) <= RED
    assert images(page["next"]) == images(f"{again}&limit=1&offset=1") == images(f"{again}&limit=2")[1:]
    assert images(f"{again}&among=green/1") == ["green/1"]


@pytest.mark.parametrize("seed", range(3))
def test_a_crop_of_any_shape_and_size_is_placed_in_its_source_alone(seed):
    rng = np.random.default_rng(seed)
    pictures = [Image.fromarray(rng.integers(0, 255, (9, 12, 3), dtype=np.uint8)).resize((400, 300)) for _ in range(6)]
    previews = {str(number): preview_bytes(picture) for number, picture in enumerate(pictures)}
    previews["sliver"] = preview_bytes(Image.new("RGB", (1, 512)))
    sides = rng.uniform(0.2, 0.9, 2)
    corner = rng.uniform(0, 1 - sides)
    box = [*corner, *(corner + sides)]
    [source] = find_sources(decode(crop_of(pictures[0], box, int(rng.integers(80, 500)))), previews)
    assert (source.key, source.box) == ("0", pytest.approx(box, abs=0.01))
    assert find_sources(Image.new("RGB", (512, 1), "red"), previews) == []


def test_a_box_teaches_which_of_two_things_is_meant(new_service, monkeypatch):
    """Each example shows a red and a green square, so ticks alone could not tell."""

    def both(number):
        picture = decode(SCENES[f"red/{number}"][0])
        corner = (200, 200) if SCENES[f"red/{number}"][1][0] < 0.5 else (0, 0)
        picture.paste(tiny_windows.THINGS["green"], (*corner, corner[0] + 40, corner[1] + 40))
        return preview_bytes(picture), [*np.divide(corner, 240).tolist(), *np.divide(np.add(corner, 40), 240).tolist()]

    with new_service() as service:
        service.configure(features=tiny_windows.install(monkeypatch), starter_vocabulary=False)
        contents = {key: content for key, (content, _) in SCENES.items()} | {f"red/{n}": both(n)[0] for n in range(5)}
        sql = "insert into tagrel.images (key, content) select * from unnest(:keys, :contents)"
        service.sql(sql, keys=list(contents), contents=list(contents.values()))
        for thing in ("red", "green"):
            for number in range(5):
                box = list(SCENES[f"red/{number}"][1]) if thing == "red" else both(number)[1]
                sql = "insert into tagrel.judgments (image_key, tag, relevant, box) values (:key, 'logo', true, :box)"
                service.sql(sql, key=f"red/{number}", box=box)
            service.settle()
            best = "select image_key from tagrel.relevance where tag = 'logo' and judgment is null order by score desc"
            assert {key.partition("/")[0] for key in service.column(best + " limit 7")} == {thing}
