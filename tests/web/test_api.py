import io
import threading
from urllib.parse import quote

import pytest
from PIL import ExifTags, Image
from prometheus_client.parser import text_string_to_metric_families

from tagrel_index.web import finding
from tests.service import colour_image

API = "/api/v1"


def found(client, **parameters):
    response = client.get(f"{API}/search", params=parameters)
    assert response.status_code == 200, response.text
    return [hit["image"] for hit in response.json()["results"]]


def upload(client, content, name="new.png", **fields):
    return client.post(f"{API}/images", files={"file": (name, content)}, data=fields)


def test_an_upload_is_pending_and_then_has_its_tags(client, trained):
    response = upload(client, colour_image("green", 99), tags=["lawn", "a, b"], owner="ann")
    assert (response.status_code, response.json()["state"]) == (202, "pending")
    trained.settle()
    image = client.get(f"{API}/images/uploads/new.png?why=true").json()
    assert (image["state"], image["owner"], image["annotations"][0]["tag"]) == ("done", "ann", "green")
    assert {row["tag"] for row in image["tags"] if row["user_tagged"]} == {"lawn", "a, b"}
    assert all(key.startswith("green/") for key in image["tags"][0]["why"]["similar_examples"])
    assert client.get(response.headers["location"]).json()["results"][0]["annotations"] == image["annotations"]
    assert client.get(f"{API}/previews?key=uploads/new.png").headers["content-type"] == "image/jpeg"


def test_an_upload_replaces_another_picture_only_when_given_its_key(client, trained):
    first, second, again = (upload(client, colour_image("red", seed)).json()["image"] for seed in (50, 51, 51))
    assert first != second == again
    assert set(found(client, tag="new.png")) == {first, second}
    upload(client, colour_image("red", 52), key=first)
    assert bytes(trained.value("select content from tagrel.images where key = :key", key=first)) == colour_image(
        "red", 52
    )
    assert client.delete(f"{API}/images/{first}").status_code == 204
    assert client.get(f"{API}/images/{first}").status_code == 404


def test_a_repeated_upload_says_so_and_brings_back_no_removed_keyword(client, trained):
    content = io.BytesIO()
    keywords = Image.Exif()
    keywords[ExifTags.Base.XPKeywords] = "lawn;mistake".encode("utf-16-le")
    Image.new("RGB", (64, 64), "green").save(content, "JPEG", exif=keywords)
    assert not upload(client, content.getvalue(), "a.jpg").json()["already_here"]
    assert client.delete(f"{API}/tags", params={"image": "uploads/a.jpg", "tag": "mistake"}).status_code == 204
    again = upload(client, content.getvalue(), "a.jpg", tags=["garden"]).json()
    assert (again["already_here"], {row["tag"] for row in again["tags"]}) == (True, {"lawn", "garden"})


def test_a_typed_word_means_the_one_value_of_that_name(client_of, shop):
    def add(tag):
        return client_of(shop).post(f"{API}/tags?as_typed=true", json={"image": "red/hat/15", "tag": tag})

    assert add("Red").status_code == 201
    assert shop.column("select tag from tagrel.user_tags where image_key = 'red/hat/15'") == ["colour:red"]
    shop.sql("select tagrel.add_field('trim', '{trim:red,trim:gold}')")
    shop.until("exists (select from tagrel.relations where field = 'trim')")
    assert "may mean colour:red or trim:red" in add("red").json()["detail"]


def test_a_failure_is_listed_and_can_be_retried(client, trained):
    upload(client, colour_image("red", 50)[:200], "half.png")
    trained.settle()
    [failure] = client.get(f"{API}/failures").json()["results"]
    assert failure["image"] == "uploads/half.png"
    assert failure["error"] in client.get("/status").text
    assert client.post(f"{API}/failures/retry", json={"image": "uploads/half.png"}).json() == {"queued": 1}


def test_pages_of_a_search_join_up_to_what_sql_gives(client, trained):
    address, keys = f"{API}/search?tag=RED&limit=7", []
    while address:
        page = client.get(address).json()
        address, keys = page["next"], keys + [hit["image"] for hit in page["results"]]
    assert len(keys) >= 30
    assert keys == trained.column("select image_key from tagrel.search('{red}', max_rows => 1000)")


def test_tags_filter_a_search_by_likeness(client):
    assert all(key.startswith("red/") for key in found(client, like="red/0"))
    assert not any(key.startswith("red/") for key in found(client, like="red/0", **{"not": "red"}))
    assert {key.split("/")[0] for key in found(client, like="red/0", tag="green")} == {"green"}


def test_a_judgment_counts_at_once_and_can_be_undone(client):
    best = found(client, tag="red")[0]
    [judgment] = client.post(f"{API}/judgments", json={"image": best, "tag": "red", "relevant": False}).json()["ids"]
    assert best not in found(client, tag="red", limit=200)
    assert client.delete(f"{API}/judgments/{judgment}").status_code == 204
    assert found(client, tag="red")[0] == best


def test_the_queues_hold_unjudged_pairs_in_their_order(client, trained):
    def queue(name):
        return client.get(f"{API}/review", params={"queue": name, "tag": "red", "limit": 12}).json()["results"]

    assert queue("doubtful")[0]["image"] == "blue/29"
    assert {pair["image"] for pair in queue("missing")} == {f"red/{number}" for number in range(20, 30)}
    trained.sql("update tagrel.scores set probability = 0.05 + image_id % 10 / 10.0")
    tenths = [int(10 * pair["probability"]) for pair in queue("uncertain")]
    assert tenths[:3] == [5, 4, 6]
    assert len(set(tenths)) >= 6
    assert tenths.count(5) > tenths.count(9)
    for name in ("doubtful", "missing", "uncertain"):
        first = queue(name)[0]["image"]
        client.post(f"{API}/judgments", json={"image": first, "tag": "Red", "relevant": False})
        assert first not in [pair["image"] for pair in queue(name)]


def test_posted_evidence_is_stored_and_an_unknown_image_leaves_the_rest(client, trained):
    clicks = [{"image": "red/1", "query": "red thing"}, {"image": "gone", "query": "red"}]
    for _ in range(2):
        assert client.post(f"{API}/clicks", json=clicks).json() == {"added": 1, "unknown": ["gone"]}
        client.post(f"{API}/searches", json={"image_key": "red/1", "query": "red", "rank": 3})
        client.post(f"{API}/tags", json={"image": "red/1", "tag": "AC/DC", "position": 2})
    assert trained.value("select sum(clicks) from tagrel.clicks") == 2
    assert trained.sql("table tagrel.search_results") == [("red/1", "red", 3, "unknown")]
    assert trained.sql("select image_key, position from tagrel.user_tags where tag = 'AC/DC'") == [("red/1", 2)]


def test_a_tag_is_retrained_rolled_back_aliased_and_blocked(client, trained):
    def active():
        versions = client.get(f"{API}/tags/versions?tag=red").json()["results"]
        return [version["version"] for version in versions if version["state"] == "active"]

    assert client.post(f"{API}/retrain").json() == {"queued": 0}
    assert client.post(f"{API}/retrain", json={"tag": "red"}).json() == {"queued": 1}
    trained.settle()
    assert active() == [2]
    assert "What changed from version 1 to 2" in client.get("/tag?name=red").text
    client.post(f"{API}/tags/rollback", json={"tag": "red"})
    trained.settle()
    assert active() == [1]
    client.post(f"{API}/tags/alias", json={"alias": "rouge", "tag": "red"})
    assert found(client, tag="rouge") == found(client, tag="red")
    client.post(f"{API}/tags/block", json={"tag": "red"})
    assert [row["tag"] for row in client.get(f"{API}/tags?state=blocked").json()["results"]] == ["red"]
    assert "blocked" in client.get(f"{API}/search?tag=red").json()["detail"]


def test_odd_keys_stay_addressable(client):
    for key in ("<script>alert(1)</script>", "a/../b?c#d% \"e\" 'f'", "/lead//double/", "日本/é.jpg"):
        assert upload(client, colour_image("red"), key=key).json()["image"] == key
        assert client.get(f"{API}/images/{quote(key, safe='')}").json()["image"] == key
    for key in ("..", "two\nlines"):
        upload(client, colour_image("red"), key=key)
        assert client.get(f"{API}/images", params={"key": key}).json()["results"][0]["image"] == key


def test_errors_are_json_with_a_cause_and_the_right_status(client):
    judgment = {"image": "red/1", "tag": "red", "relevant": True}
    for response, status, cause in [
        (client.get(f"{API}/search"), 422, "give tag"),
        (client.get(f"{API}/search?tag=mauve"), 404, "not in the vocabulary"),
        (client.get(f"{API}/search?tag=red&not=mauve"), 404, "mauve"),
        (client.get(f"{API}/search?tag=red&min_probability=0.001"), 422, "below the floor"),
        (client.get(f"{API}/search?tag=red&limit=0"), 422, "limit"),
        (client.get(f"{API}/search?tag=red&limt=3"), 422, "limt"),
        (client.get(f"{API}/search?text=a+red+thing"), 422, "image-text model"),
        (client.get(f"{API}/search?tag=r%00d"), 400, "NUL"),
        (client.get(f"{API}/images/1"), 404, "no image '1'"),
        (client.get(f"{API}/nothing"), 404, "Not Found"),
        (client.put(f"{API}/status"), 405, "Not Allowed"),
        (upload(client, b"plain text", "notes.jpg"), 415, "notes.jpg: not a readable"),
        (upload(client, b""), 415, "empty"),
        (upload(client, colour_image("red"), key="é" * 1500), 422, "2000_bytes"),
        (client.post(f"{API}/images", data={"uri": "/srv/a.jpg"}), 422, "body.uri"),
        (client.post(f"{API}/judgments", json={**judgment, "image": "gone"}), 404, "no image 'gone'"),
        (client.post(f"{API}/judgments", json=[judgment, {**judgment, "tag": " "}]), 422, "body.1.tag"),
        (client.post(f"{API}/judgments", json={**judgment, "tag": "a\0"}), 422, "NUL"),
        (client.post(f"{API}/judgments", data=judgment), 415, "application/json"),
        (client.post(f"{API}/tags/add", json={"tag": "new", "examples": ["gone"]}), 404, "gone"),
        (client.post(f"{API}/tags/rollback", json={"tag": "red"}), 404, "no earlier version"),
        (client.post(f"{API}/retrain?tag=mauve"), 404, "no tag 'mauve'"),
    ]:
        assert (response.status_code, cause in response.json()["detail"]) == (status, True), response.text


def test_metrics_give_the_backlog_and_the_tags(client):
    upload(client, colour_image("red", 50))
    families = text_string_to_metric_families(client.get("/metrics").text)
    samples = {(sample.name, *sample.labels.values()): sample.value for each in families for sample in each.samples}
    assert samples["tagrel_jobs_queued", "describe"] == 1
    assert samples["tagrel_oldest_job_seconds", "describe"] > 0
    assert samples["tagrel_jobs_started_total", "describe"] == 120
    assert samples["tagrel_tags", "ready"] == 3
    assert samples["tagrel_workers", "bulk"] == samples["tagrel_failures",] == 0
    assert samples["tagrel_http_request_seconds_count", "upload", "202"] == 1


def test_openapi_describes_the_contract(client_of, service):
    paths = client_of(service).get("/openapi.json").json()["paths"]
    assert {f"{API}/{name}" for name in ("images", "search", "judgments", "retrain", "status")} <= set(paths)
    assert "multipart/form-data" in paths[f"{API}/images"]["post"]["requestBody"]["content"]


@pytest.mark.parametrize(
    ("inside", "keywords", "expected", "owner"),
    [
        ("Rome;Given", "true", ["given", "Rome"], "Ann"),
        ("Rome;Given", "false", ["given"], None),
        ("long " * 40 + ";Rome", "true", ["given", "Rome"], "Ann"),
    ],
)
def test_the_keywords_inside_an_upload_are_owner_tags(client, trained, inside, keywords, expected, owner):
    content, exif = io.BytesIO(), Image.Exif()
    exif[ExifTags.Base.XPKeywords], exif[ExifTags.Base.Artist] = inside.encode("utf-16-le"), "Ann"
    Image.new("RGB", (8, 8)).save(content, "JPEG", exif=exif)
    form = {"key": "new", "tags": "given", "keywords": keywords}
    assert client.post("/api/v1/images", data=form, files={"file": content.getvalue()}).json()["owner"] == owner
    assert trained.column("select tag from tagrel.user_tags where image_key = 'new' order by position") == expected


def test_a_search_that_cannot_get_its_turn_is_told_to_come_back(client, monkeypatch):
    monkeypatch.setattr(finding, "PATIENCE", 0.01)
    assert all(found(client, tag="red") for _ in range(4))  # each gives its turn back
    client.app.state.backend.searching = threading.Semaphore(0)
    assert client.get(f"{API}/search?tag=red").status_code == 503
    assert client.get("/").status_code == 200
