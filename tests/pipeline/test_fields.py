"""Fields, items and the hierarchy, from what people write to what the views show."""

import numpy as np
import pytest
from sqlalchemy.exc import DBAPIError

from tests.pipeline.loading import load_rows
from tests.service import simulated_product, subjects


def is_fresh(service):
    return service.stale_scores() == service.stale_annotations() == []


def values_of(service, key):
    return dict(service.sql("select field, tag from tagrel.field_values where image_key = :key", key=key))


def probabilities(service, tag):
    return dict(service.sql("select image_key, probability from tagrel.relevance where tag = :tag", tag=tag))


def judge(service, key, tag, relevant):
    return service.value("insert into tagrel.judgments values :row returning id", row=(key, tag, relevant))


def test_tags_spelled_as_a_field_are_recognised_and_compete(shop):
    assert shop.sql("table tagrel.field_status order by 1") == [
        ("colour", "recognised", ["colour:blue", "colour:green", "colour:red"]),
        ("type", "recognised", ["type:boot", "type:hat", "type:sandal"]),
    ]
    assert values_of(shop, "green/hat/15") == {"colour": "colour:green", "type": "type:hat"}
    sums = "select sum(probability) from tagrel.relevance join tagrel.tag_status using (tag) where field = 'colour'"
    assert 0.9 < max(shop.column(sums + " group by image_key")) <= 1.0001
    annotated = "select count(*) from tagrel.annotations where tag like 'colour:%' group by image_key"
    assert set(shop.column(annotated)) == {1}
    assert is_fresh(shop)


def test_a_picture_that_fits_no_value_gets_none(shop):
    shop.add_vectors({"odd": (simulated_product("purple", "hat", np.random.default_rng(0)), [])})
    shop.settle()
    assert "colour" not in values_of(shop, "odd")
    assert shop.value("select state from tagrel.image_status where image_key = 'odd'") == "done"


def test_the_estimate_of_how_a_field_was_tagged_is_near_the_simulation(shop):
    written, wrong = shop.sql("select written, wrong from tagrel.tagging where field = 'type'")[0]
    assert (written, wrong) == (pytest.approx(0.75, abs=0.08), pytest.approx(0, abs=0.05))


def test_there_is_no_estimate_for_the_other_tags_where_there_are_none(shop):
    shop.sql("update tagrel.feature_sets set tagging = jsonb_build_object('written', 0.7, 'wrong', 0.2, 'examples', 9)")
    assert shop.column("select field from tagrel.tagging order by 1") == ["colour", "type"]
    shop.sql("select tagrel.remove_field('colour')")
    shop.settle()
    assert shop.column("select field from tagrel.tagging order by 1") == ["type", None]


def test_an_admin_overrules_a_recognised_field_and_can_declare_it_again(shop):
    shop.sql("select tagrel.remove_field('Colour')")
    shop.settle()
    assert shop.column("select field from tagrel.field_status") == ["type"]
    assert values_of(shop, "green/hat/15") == {"type": "type:hat"}
    assert "colour:green" in shop.annotations("green/hat/15")
    shop.sql("select tagrel.add_field('hue', '{colour:red,colour:green}')")
    shop.settle()
    assert shop.sql("table tagrel.field_status order by 1")[0] == ("hue", "declared", ["colour:green", "colour:red"])
    assert values_of(shop, "green/hat/15")["hue"] == "colour:green"
    assert "hue" not in values_of(shop, "blue/hat/15")
    assert is_fresh(shop)
    with pytest.raises(DBAPIError, match="'colour:red' is a value of 'hue' already"):
        shop.sql("select tagrel.add_field('shade', '{colour:red}')")


def test_one_tag_to_an_image_is_a_field_and_several_are_not(service, learned):
    service.add_vectors(subjects())
    service.settle()
    assert service.sql("table tagrel.field_status") == [("subject", "recognised", ["boat", "cat", "dog", "tree"])]
    assert learned.sql("table tagrel.field_status") == []


def test_a_suspect_comes_with_its_correction_and_is_no_annotation(shop):
    shop.add_vectors({"late": (simulated_product("green", "hat", np.random.default_rng(0)), ["type:boot"])})
    shop.settle()
    suspects = "select image_key, tag, suggestion from tagrel.suspect_tags order by 1"
    expected = [("blue/boot/15", "colour:red", "colour:blue"), ("late", "type:boot", "type:hat")]
    assert shop.sql(suspects) == expected
    assert shop.sql("select from tagrel.suspect_tags join tagrel.annotations using (image_key, tag)") == []
    judge(shop, "late", "type:hat", True)
    assert shop.sql(suspects) == expected
    judged = "select tag, judgment from tagrel.relevance where image_key = 'late' and judgment is not null order by 1"
    assert shop.sql(judged) == [("type:boot", False), ("type:hat", True)]
    assert shop.sql("select from tagrel.image_tags where doubted and image_key = 'late'") == []


def test_a_yes_decides_its_field_until_it_is_withdrawn(shop):
    shop.sql("select tagrel.add_field('colour')")
    shop.settle()
    first = judge(shop, "green/hat/15", "colour:red", True)
    assert values_of(shop, "green/hat/15") == {"colour": "colour:red", "type": "type:hat"}
    assert "green/hat/15" not in shop.column("select image_key from tagrel.search('{colour:green}')")
    second = judge(shop, "green/hat/15", "colour:blue", True)
    assert [tag for tag in shop.annotations("green/hat/15") if "colour" in tag] == ["colour:blue"]
    shop.sql("delete from tagrel.judgments where id in :ids", ids=(first, second))
    assert values_of(shop, "green/hat/15")["colour"] == "colour:green"


def test_an_item_gets_one_answer_from_all_its_photos(shop):
    load_rows(shop, "items", "image,item\nred/hat/14,A\nred/hat/15,A\ngreen/hat/15,A\nblue/boot/14,B\n")
    shop.settle()
    answers = "select item, tag from tagrel.item_values where field = 'colour' order by 1"
    assert shop.sql(answers) == [("A", "colour:red"), ("B", "colour:blue")]
    judge(shop, "green/hat/15", "colour:green", True)
    assert shop.sql(answers)[0] == ("A", "colour:green")


def test_a_parent_is_learned_from_its_children_and_is_at_least_as_probable(shop):
    shop.sql("select tagrel.imply('type:boot', 'footwear'), tagrel.imply('type:sandal', 'footwear')")
    shop.settle()
    assert shop.value("select implies from tagrel.tag_status where tag = 'type:boot'") == ["footwear"]
    found = shop.column("select image_key from tagrel.search('{footwear}', min_probability => 0.5, max_rows => 999)")
    assert set(found) == set(shop.column("select key from tagrel.images where key not like '%/hat/%'"))
    parent = probabilities(shop, "footwear")
    assert all(parent[key] >= p - 1e-6 for key, p in probabilities(shop, "type:boot").items() if p > 0.05)
    assert is_fresh(shop)

    judge(shop, "red/hat/15", "type:boot", True)
    judge(shop, "red/boot/15", "footwear", False)
    judge(shop, "red/sandal/15", "type:sandal", False)
    assert probabilities(shop, "footwear")["red/hat/15"] == 1  # a yes counts upwards
    assert probabilities(shop, "type:boot")["red/boot/15"] == 0  # a no counts downwards
    assert probabilities(shop, "footwear")["red/sandal/15"] > 0.5  # and not upwards

    shop.sql("select tagrel.imply('type:boot', 'footwear', false)")
    shop.settle()
    assert probabilities(shop, "type:boot")["red/boot/15"] > 0.5
    assert is_fresh(shop)


@pytest.mark.parametrize(("tag", "parent"), [("dog", "Dog"), ("being", "dog"), ("being", "hound")])
def test_a_cycle_is_refused(learned, tag, parent):
    learned.sql("select tagrel.imply('dog', 'pet'), tagrel.imply('pet', 'being'), tagrel.alias_tag('hound', 'dog')")
    with pytest.raises(DBAPIError, match="cycle"):
        learned.sql("select tagrel.imply(:tag, :parent)", tag=tag, parent=parent)


def test_a_cycle_that_an_alias_closes_does_no_harm(learned):
    learned.sql("select tagrel.imply('dog', 'pet'), tagrel.imply('pet', 'hound'), tagrel.alias_tag('hound', 'dog')")
    learned.settle()
    assert learned.sql("table tagrel.failures") == []
    assert learned.annotations("dog/29") == ["pet", "dog"] or learned.annotations("dog/29") == ["dog", "pet"]


def test_the_command_line_and_http_declare_and_read(shop, client_of, tmp_path):
    (tmp_path / "parents.csv").write_text("tag,parent\ntype:boot,footwear\nfootwear,type:boot\n")
    refusal = shop.run("tags", "imply", "--file", tmp_path / "parents.csv", status=1).stderr
    assert "parents.csv, row 3" in refusal
    assert shop.sql("table tagrel.implications") == []
    assert [row["field"] for row in shop.table("fields")] == ["colour", "type"]
    assert shop.table("suspects")[0]["suggestion"] == "colour:blue"

    client = client_of(shop)
    assert client.post("/api/v1/items", json={"image": "red/hat/15", "item": "A"}).json()["added"] == 1
    assert [row["tag"] for row in client.get("/api/v1/items/values?item=A").json()["results"]] == [
        "colour:red",
        "type:hat",
    ]
    assert [row["tag"] for row in shop.table("export", "items")] == ["colour:red", "type:hat"]
    assert len(client.get("/api/v1/fields/values?image=red/hat/15").json()["results"]) == 2
    assert client.post("/api/v1/tags/imply", json={"tag": "a", "parent": "A"}).status_code == 422
    assert client.delete("/api/v1/fields?field=type").status_code == 204
    shop.settle()
    assert [row["field"] for row in client.get("/api/v1/fields").json()["results"]] == ["colour"]
    assert "Of the tags that are in no field: " in client.get("/tags").text
