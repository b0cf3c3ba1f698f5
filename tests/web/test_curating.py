"""The routes and commands behind the pages for curating a catalogue."""

import csv
import io

import numpy as np

from tests.service import simulated_product


def downloaded(response):
    assert "attachment" in response.headers["content-disposition"]
    return list(csv.DictReader(io.StringIO(response.content.decode("utf-8-sig"))))


def test_items_without_a_value_are_counted_listed_and_asked_about_once(shop, client_of):
    client = client_of(shop)

    def missing():
        return [tuple(row.values()) for row in client.get("/api/v1/fields/missing?field=Colour").json()["results"]]

    def cards(queue="unfilled", field="colour"):
        return client.get("/api/v1/review", params={"queue": queue, "field": field}).json()["results"]

    # The editor fills in the few that the models are unsure of, so that only the images below are left.
    shop.sql(
        "insert into tagrel.judgments select image_key, 'colour:' || split_part(image_key, '/', 1), true "
        "from tagrel.missing_values where field = 'colour'"
    )
    # These four have no vector, and so get no guess. Another photo of Y has a value, so that item has one.
    shop.sql(
        "insert into tagrel.images (key, item) values ('=alone', null), ('front', 'X'), ('back', 'X'), ('box', 'Y')"
    )
    shop.add_vectors({"opened": (simulated_product("red", "hat", np.random.default_rng(0)), ["colour:red"])})
    shop.sql("update tagrel.images set item = 'Y' where key = 'opened'")
    shop.settle()
    assert missing() == [("colour", None, "=alone"), ("colour", "X", "front")]
    assert client.get("/api/v1/fields/missing/count?field=colour").json()["summary"] == "2 of 147 items"
    assert (
        client.get("/api/v1/fields/missing/count?field=colour&newest=2").json()["summary"] == "1 of the newest 2 items"
    )
    assert shop.table("fields", "missing", "colour", "--count") == [{"field": "colour", "missing": "2", "items": "147"}]
    assert [row["image"] for row in downloaded(client.get("/api/v1/fields/missing/export?field=colour"))] == [
        "'=alone",
        "front",
    ]
    assert "The fields are colour, type" in client.get("/api/v1/fields/missing?field=size").json()["detail"]

    first, second = cards()
    assert (first["image"], second["image"]) == ("=alone", "front")
    shop.sql(
        "insert into tagrel.judgments values ('=alone', :tag, false), ('back', 'colour:blue', true)", tag=first["tag"]
    )
    assert (missing(), cards()) == ([("colour", None, "=alone")], [])
    assert {"=alone", "front"} <= {card["image"] for card in cards(field="type")}
    assert {card["tag"].partition(":")[0] for card in cards("missing", "type")} == {"type"}
    assert (len(cards("doubtful")), cards("doubtful", "type")) == (1, [])


def test_a_search_is_counted_and_downloaded_whole(shop, client_of):
    client, found = client_of(shop), shop.column("select image_key from tagrel.search('{type:hat}', max_rows => null)")
    assert len(found) == 48
    assert [row["image"] for row in downloaded(client.get("/api/v1/search/export?tag=type:hat"))] == found
    assert len(client.get("/api/v1/search/export?like=red/hat/0&format=json").json()) == 143
    for most, summary in {48: "48 results", 47: "More than 47 results"}.items():
        assert client.get(f"/api/v1/search/count?tag=type:hat&most={most}").json()["summary"] == summary
    assert shop.table("search", "type:hat", "--count") == [{"images": "48"}]
    for typed, meant in {"sandle": "type:sandal", "hta": "type:hat"}.items():
        assert f"Did you mean '{meant}'?" in client.get(f"/api/v1/search/export?tag={typed}").json()["detail"]


def test_what_is_said_to_be_at_stake_is_what_lapses(shop, client_of):
    client = client_of(shop)

    def stakes(query):
        return {row["audit_id"]: row["pairs"] for row in client.get(f"/api/v1/tags/stakes?{query}").json()["results"]}

    def pairs():
        return dict(shop.sql("select audit_id, pairs from tagrel.audits"))

    once = shop.value("select tagrel.start_audit(0.5, field => 'colour')")
    standing = shop.value("select tagrel.start_audit(0.5, field => 'type', standing => true)")
    while shop.sql("insert into tagrel.judgments select image_key, tag, true from tagrel.audit_queue"):
        pass
    before = pairs()
    assert min(before.values()) > 0
    assert stakes("") == stakes("tag=Colour:Red") == stakes("field=colour") == {once: before[once]}
    assert stakes("tag=type:hat") == stakes("field=size") == {}
    [hats] = stakes("tag=type:hat&withdrawn=true").values()
    shop.sql("select tagrel.block_tag('type:hat'), tagrel.block_tag('colour:red')")
    assert pairs() == {once: 0, standing: before[standing] - hats}
    assert stakes("") == {}
