"""Merging and removing tags, and the checks that a request can ask for."""

import pytest

from tests.service import subjects

API = "/api/v1"


@pytest.fixture
def client(client_of, learned):
    return client_of(learned)


def test_a_preview_counts_what_an_alias_would_move_and_changes_nothing(client, learned):
    learned.sql("select tagrel.alias_tag('rare', 'cat'), tagrel.block_tag('tree')")
    learned.sql("insert into tagrel.judgments values ('cat/25', 'Cat', true)")
    preview = client.get(f"{API}/tags/alias?alias=cat&tag=tree").json()
    assert (preview["owner_tags"], preview["judgments"], preview["aliases"]) == (22, 1, ["rare"])
    assert "“tree” is blocked, so it will be hidden under both names" in preview["summary"]
    assert "will mean “dog” instead" in client.get(f"{API}/tags/alias?alias=rare&tag=dog").json()["summary"]
    assert "is a new word" in client.get(f"{API}/tags/alias?alias=hound&tag=dog").json()["summary"]
    assert client.get(f"{API}/tags/alias?alias=cat&tag=RARE").status_code == 409
    assert learned.column("select name from tagrel.aliases") == ["rare"]
    assert not learned.sql("select from tagrel.tags where name = 'hound'")


def test_a_removed_tag_leaves_nothing_behind_and_can_be_started_afresh(client, learned):
    def start():
        client.post(f"{API}/tags/add", json={"tag": "baot", "examples": [f"boat/{number}" for number in range(10)]})
        learned.settle()
        assert learned.versions()["baot"] == 1

    start()
    learned.sql("select tagrel.alias_tag('shpi', 'baot'), tagrel.imply('baot', 'boat'), tagrel.freeze_tag('baot')")
    learned.settle()
    assert client.post(f"{API}/tags/remove", json={"tag": "shpi"}).status_code == 409
    assert client.post(f"{API}/tags/remove", json={"tag": "Baot"}).json() == {"tag": "baot"}
    learned.settle()
    for table in ("tag_status", "annotations", "judgments", "implications", "model_versions"):
        assert not learned.sql(f"select from tagrel.{table} where tag in ('baot', 'shpi')"), table
    assert learned.stale_scores() == learned.stale_annotations() == []
    start()


def test_a_tag_that_the_collection_brings_is_not_removed(client, learned):
    response = client.post(f"{API}/tags/remove", json={"tag": "rare"})
    assert (response.status_code, "block it instead" in response.json()["detail"]) == (409, True)
    assert learned.value("select count(*) from tagrel.user_tags where tag = 'rare'") == 2
    assert client.post(f"{API}/tags/remove", json={"tag": "mauve"}).status_code == 404
    assert ">Remove</button>" not in client.get("/tag?name=rare").text


def test_a_program_that_asks_for_no_check_still_unblocks_and_judges(client, learned):
    learned.sql("select tagrel.block_tag('cat')")
    for path, body, status in (
        ("judgments", {"image": "cat/1", "tag": "cat", "relevant": True}, 201),
        ("tags/add", {"tag": "cat"}, 202),
    ):
        assert client.post(f"{API}/{path}?unless_blocked=true", json=body).status_code == 409
        assert client.post(f"{API}/{path}", json=body).status_code == status
    assert learned.value("select state from tagrel.tag_status where tag = 'cat'") == "ready"


def test_an_owner_tag_and_an_image_are_removed_by_query(client, learned):
    learned.sql("update tagrel.images set key = '..' where key = 'dog/0'")
    assert [client.delete(f"{API}/tags?image=..&tag=CANON").status_code for _ in range(2)] == [204, 404]
    assert set(learned.column("select tag from tagrel.user_tags where image_key = '..'")) == {"dog", "rare"}
    assert [client.delete(f"{API}/images?key=..").status_code for _ in range(2)] == [204, 404]


def tables_that_mention(service, word):
    tables = service.column("select tablename from pg_tables where schemaname = 'tagrel'")
    return {name for name in tables if service.value(f"select count(*) from tagrel.{name} t where t::text ~* '{word}'")}


def test_a_tag_whose_photos_are_gone_can_be_forgotten_wholly(learned):
    learned.add_vectors({key: (vector, ["Yvonne"] * len(tags)) for key, (vector, tags) in subjects(["face"]).items()})
    learned.sql("select tagrel.imply('Yvonne', 'person'), tagrel.imply('rare', 'Yvonne')")
    learned.sql("select tagrel.alias_tag('Yvonne B', 'Yvonne'), tagrel.add_field('who', '{Yvonne,cat,dog}')")
    learned.sql("insert into tagrel.judgments values ('cat/29', 'Yvonne B', false)")
    learned.settle()
    learned.sql("select tagrel.start_audit(0.5, tag => 'Yvonne')")
    learned.sql("delete from tagrel.images where key in (select image_key from tagrel.user_tags where tag = 'Yvonne')")
    learned.settle()
    assert "Yvonne" in learned.annotations("face/29")
    assert "Forgot 'yvonne'." in learned.run("tags", "forget", "yvonne", "--yes", "--no-wait").stderr
    assert learned.sql("select from tagrel.image_tags where tag is null or tag ~ 'Yvonne'") == []
    learned.settle()
    assert tables_that_mention(learned, "yvonne") == set()
    assert learned.sql("table tagrel.failures") == learned.stale_scores() == learned.stale_annotations() == []


def test_a_forgotten_tag_that_the_collection_would_bring_back_stays_blocked(learned, client_of):
    client = client_of(learned)
    assert "stays blocked" in client.get(f"{API}/tags/remove?tag=dog&forget=true").json()["summary"]
    assert client.post(f"{API}/tags/remove", json={"tag": "dog", "forget": True}).status_code == 202
    learned.sql("insert into tagrel.user_tags select key, 'dog' from tagrel.images where key ^@ 'dog/'")
    learned.settle()
    assert learned.sql("select from tagrel.model_versions where tag = 'dog'") == []
    assert learned.annotations("dog/0") == []
