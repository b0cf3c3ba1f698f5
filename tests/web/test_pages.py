from urllib.parse import parse_qs, urlsplit

from tagrel_index.pipeline.questions.changes import changes
from tagrel_index.pipeline.questions.lookup import all_scores


def test_an_empty_collection_says_what_to_do(client_of, service):
    client = client_of(service)
    for path, advice in {
        "/": "tagrel index FOLDER",
        "/?tag=dog": "Start it",
        "/?text=dog": "no image has been described",
        "/review?queue=uncertain": "add photos",
        "/review?tag=dog": "Start it as a new tag",
        "/tags": "tagrel import tags",
        "/upload": "Drop photos here",
        "/status": "tagrel worker",
        "/docs": "/api/v1/search",
    }.items():
        response = client.get(path)
        assert (response.status_code, advice.lower() in response.text.lower()) == (200, True), path
    assert client.get("/image?key=none", headers={"Accept": "text/html"}).status_code == 404


def test_the_search_box_tells_tags_from_exclusions(client, trained):
    trained.sql("select tagrel.alias_tag('-a, b', 'blue')")
    for typed, read in {
        "red, green -blue": {"tag": ["red", "green"], "not": ["blue"]},
        "red green": {"tag": ["red", "green"]},
        "red wine": {"tag": ["red wine"]},
        "-a, b": {"tag": ["-a, b"]},
    }.items():
        assert parse_qs(urlsplit(client.get("/", params={"q": typed}).headers["location"]).query) == read


def test_every_state_of_a_tag_and_an_image_has_its_page(client, trained):
    trained.sql("insert into tagrel.user_tags values ('red/1', 'rare')")
    trained.sql("select tagrel.block_tag('green'), tagrel.add_tag('asked'), tagrel.add_image('no pixels')")
    trained.settle()
    for tag, reason in trained.sql("select tag, reason from tagrel.tag_status"):
        assert (reason or "Ready")[1:] in client.get("/tag", params={"name": tag}).text
        assert client.get("/learning", params={"tag": tag}).status_code == 200
    assert "no vector yet" in client.get("/image?key=no+pixels").text
    assert "Doubtful" in client.get("/image?key=blue/29").text


def test_what_changed_is_the_unjudged_images_that_crossed_one_half(trained):
    def likely():
        with trained.engine.connect() as db:
            return {key for key, _, _, chance in all_scores(trained.bench, db, ["red"]) if chance >= 0.5}

    before, judged = likely(), {f"yellow/{number}" for number in range(15)}
    trained.sql("insert into tagrel.judgments select unnest(:keys), 'red', true", keys=list(judged))
    trained.settle()
    with trained.engine.connect() as db:
        changed = changes(trained.bench, db, "red", 1, 2, shown=100)
    assert set(changed.gained.furthest) == likely() - before - judged
    assert set(changed.lost.furthest) == before - likely() - judged
    assert changed.gained.count > 0


def test_a_ranking_that_may_miss_an_image_says_so(client):
    for asked, is_approximate in {"like=red/0": True, "like=red/0&tag=red": True, "tag=red": False}.items():
        assert client.get(f"/api/v1/search?{asked}").json()["approximate"] is is_approximate
        assert ("may miss a few" in client.get(f"/?{asked}").text) is is_approximate


def test_a_search_among_some_images_shows_that_it_is(client):
    assert 'href="/?tag=red" aria-label="Remove among 2 images"' in client.get("/?tag=red&among=red/0&among=red/1").text


def test_the_grid_escapes_keys_and_tags(client, trained):
    text = "\"'><b>&"
    trained.sql("update tagrel.images set key = :text where key = 'yellow/29'", text=text)
    trained.sql("insert into tagrel.judgments values (:text, :text, true)", text=text)
    for asked in {}, {"tag": text}, {"like": "yellow/28"}:
        page = client.get("/", params=asked).text
        assert 'data-image="&#34;&#39;&gt;&lt;b&gt;&amp;"' in page
        assert "<b>&" not in page.replace("<b>&#34;", "")
