"""The command line, the API and the page give what SQL gives."""

import html
import re

import pytest
from pydantic import SecretStr

from tests.service import colour_image

API = "/api/v1"


def cards(page):
    return re.findall(r'data-image="([^"]+)"', page.text)


def test_every_front_finds_keywords_files_and_filters(client, trained, tmp_path):
    trained.sql("insert into tagrel.user_tags values ('red/1', 'road trip'), ('blue/2', 'road trip')")
    trained.sql("update tagrel.images set key = 'yellow/IMG_9.jpg', owner = 'ann' where key = 'yellow/9'")
    (tmp_path / "keys").write_text("red/1\nred/2\nblue/2\n")
    for typed, words, expected in [
        ("road trip -blue", ["road trip", "--not", "blue"], ["red/1"]),
        ("img_9.jpg", ["img_9.jpg"], ["yellow/IMG_9.jpg"]),
    ]:
        address = client.get("/", params={"q": typed}).headers["location"]
        assert cards(client.get(address)) == expected
        assert [hit["image"] for hit in client.get(f"{API}/search{address[1:]}").json()["results"]] == expected
        assert [row["image"] for row in trained.table("search", *words)] == expected
    assert cards(client.get("/?owner=ann")) == ["yellow/IMG_9.jpg"]
    assert {
        key.split("/")[0] for key in cards(client.get("/?not=red&not=green&not=yellow/IMG_9.jpg&key_prefix=b"))
    } == {"blue"}
    assert "Doubtful" in client.get("/?tag=red&key_prefix=blue/29").text
    counts = client.get(f"{API}/facets?tag=road+trip&among=red/1&among=red/2").json()
    assert ([row["tag"] for row in counts["results"]], counts["counted"]) == (["red", "road trip"], 1)
    assert "<span>blue</span><small>1</small>" in client.get("/?tag=road+trip&facets=true").text
    rows = trained.table("search", "--like", "red/2", "--among", tmp_path / "keys", "--facets")
    assert {row["tag"]: row["images"] for row in rows} == {"road trip": "2", "red": "1", "blue": "1"}


def test_a_reader_searches_by_a_picture_that_is_not_added(client_of, trained):
    client = client_of(trained, admin_token=SecretStr("a" * 20), read_token=SecretStr("r" * 20))
    client.headers["Authorization"] = "Bearer " + "r" * 20
    first = client.post(f"{API}/search?limit=15", files={"file": ("new.png", colour_image("yellow", 99))}).json()
    hits = first["results"] + client.get(first["next"]).json()["results"]
    assert sorted(hit["image"] for hit in hits) == sorted(f"yellow/{n}" for n in range(30))
    assert cards(client.get("/", params={"picture": first["picture"]}))[:30] == [hit["image"] for hit in hits]
    assert trained.value("select count(*) from tagrel.images") == 120
    assert client.post(f"{API}/search", files={"file": ("notes.jpg", b"text")}).status_code == 415
    trained.sql("delete from tagrel.bookmarks")
    assert "Send it again" in client.get(first["next"]).json()["detail"]


@pytest.mark.parametrize("asked", ["tag=red&min_probability=0.5", "like=green/0&tag=red&min_probability=0.5"])
def test_pages_neither_skip_nor_repeat_while_people_judge_and_models_change(client, trained, asked):
    address, seen = f"{API}/search?{asked}&limit=7", []
    judge = "insert into tagrel.judgments values (:key, 'red', :relevant)"
    while address:
        page = client.get(address).json()
        address, seen = page["next"], seen + [hit["image"] for hit in page["results"]]
        if len(seen) == 7:
            trained.sql(judge, key=seen[0], relevant=False)
            trained.sql(judge, key=seen[-1], relevant=True)
            trained.sql(judge, key="yellow/0", relevant=True)  # which now belongs on the first page
            trained.settle()
    assert len(seen) == len(set(seen))
    assert set(seen) >= {"yellow/0", *trained.column("select image_key from tagrel.search('{red}', null, 0.5)")}


def test_the_pages_links_keep_their_place(client, trained):
    def link(page, relation):
        return client.get(html.unescape(re.search(f'rel="{relation}" href="([^"]+)"', page.text)[1]))

    first = client.get("/?not=blue")
    trained.sql("insert into tagrel.judgments values (:key, 'blue', true)", key=cards(first)[0])
    second = link(first, "next")
    assert sorted(cards(first) + cards(second)) == sorted(
        f"{c}/{n}" for c in ("red", "green", "yellow") for n in range(30)
    )
    assert cards(link(second, "prev"))[:59] == cards(first)[1:]
