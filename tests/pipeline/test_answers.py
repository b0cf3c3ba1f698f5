"""Where owners, reviewers, fields, items and the hierarchy meet. All vectors are simulated."""

import numpy as np
import pytest
from sqlalchemy.exc import DBAPIError

from tagrel_index.annotation.selection import LIKELY
from tagrel_index.store.review import review_queues
from tests.rules import Rules
from tests.service import simulated_product, subject_vector, subjects


def judge(service, key, tag, relevant, reviewer="Ann"):
    sql = "insert into tagrel.judgments (image_key, tag, relevant, reviewer) values :row returning id"
    return service.value(sql, row=(key, tag, relevant, reviewer))


def shown(service, key, like="%"):
    sql = "select tag, source from tagrel.image_tags where image_key = :key and shown and tag like :like"
    return dict(service.sql(sql, key=key, like=like))


def colours(service, key):
    return service.column(
        "select tag from tagrel.field_values where image_key = :key and field = 'colour' order by 1", key=key
    )


def found(service, arguments):
    return service.column(f"select image_key from tagrel.search({arguments}, max_rows => null)")


def follows_the_rules(service):
    Rules(service).check_search(service)
    return service.stale_scores() == service.stale_annotations() == []


def test_sql_and_python_agree_on_what_is_likely(service):
    assert service.value("select tagrel._likely()") == LIKELY


def test_an_owners_value_stands_against_a_picture_that_leans_to_another(shop):
    rng = np.random.default_rng(0)
    red, green = (simulated_product(colour, "hat", rng) for colour in ("red", "green"))
    mixes = {str(share): share * red + (1 - share) * green for share in np.linspace(0.3, 0.7, 81)}
    shop.add_vectors({f"bare {key}": (mix, []) for key, mix in mixes.items()})
    shop.add_vectors({f"owned {key}": (mix, ["colour:red"]) for key, mix in mixes.items()})
    shop.configure(retrain_after_change=100)
    shop.settle()
    suspects = shop.column("select image_key from tagrel.suspect_tags")
    outweighed = [key for key in mixes if colours(shop, f"bare {key}") == ["colour:green"]]
    assert any(f"owned {key}" not in suspects for key in outweighed)
    for key in mixes:
        assert (colours(shop, f"owned {key}") == ["colour:red"]) == (f"owned {key}" not in suspects)
    sums = "select sum(probability) from tagrel.image_tags where field = 'colour' group by image_key"
    assert max(shop.column(sums)) < 1.0001


def test_an_owners_value_returns_when_its_rival_is_rejected(shop):
    assert shown(shop, "blue/boot/15", "colour%") == {"colour:blue": "model"}
    judge(shop, "blue/boot/15", "colour:green", False)
    assert colours(shop, "blue/boot/15") == ["colour:blue"]
    judge(shop, "blue/boot/15", "colour:blue", False)
    for _ in range(2):  # at once, and after the retraining
        assert shown(shop, "blue/boot/15", "colour%") == {"colour:red": "owner"}
        assert colours(shop, "blue/boot/15") == ["colour:red"]
        assert shop.sql("table tagrel.suspect_tags") == []
        Rules(shop).check_search(shop)
        shop.settle()
    assert follows_the_rules(shop)


def test_a_value_that_has_no_model_is_the_owners_value_all_the_same(shop):
    shop.sql("insert into tagrel.user_tags values ('red/hat/15', 'colour:mauve')")
    shop.settle()
    assert shown(shop, "red/hat/15", "colour%") == {"colour:mauve": "owner"}
    assert colours(shop, "red/hat/15") == ["colour:mauve"]
    Rules(shop).check_feed(shop)


def test_two_coloured_products_keep_both_values_and_do_not_dissolve_the_field(shop):
    keys = [f"red/hat/{number}" for number in range(9)]  # 8% of those that have a colour
    shop.sql("insert into tagrel.user_tags select unnest(:keys), 'colour:blue'", keys=keys)
    shop.settle()
    assert shop.column("select field from tagrel.field_status order by 1") == ["colour", "type"]
    for key in keys:
        assert colours(shop, key) == ["colour:blue", "colour:red"]
        assert {"colour:blue", "colour:red"} < set(shop.annotations(key))
    assert set(found(shop, "'{colour:red,colour:blue}'")) == set(keys)
    assert follows_the_rules(shop)


def test_a_recognised_field_lets_no_yes_overrule_a_person(shop):
    judge(shop, "red/hat/15", "colour:red", True)
    judge(shop, "red/hat/15", "colour:blue", True)
    judge(shop, "red/hat/0", "colour:blue", True)
    for _ in range(2):
        assert shown(shop, "red/hat/15", "colour%") == {"colour:red": "reviewer", "colour:blue": "reviewer"}
        assert shown(shop, "red/hat/0", "colour%") == {"colour:red": "owner", "colour:blue": "reviewer"}
        assert colours(shop, "red/hat/0") == ["colour:blue"]
        shop.settle()
    shop.sql("select tagrel.add_field('colour')")
    shop.settle()
    assert shown(shop, "red/hat/15", "colour%") == shown(shop, "red/hat/0", "colour%") == {"colour:blue": "reviewer"}


def test_one_keyword_on_pictures_of_two_things_is_no_field(service):
    rng, images = np.random.default_rng(0), {}
    for number in range(300):
        both = [str(rng.choice(["dog", "cat", "cow"])), str(rng.choice(["beach", "park", "snow"]))]
        images[f"{both[0]}/{both[1]}/{number}"] = (simulated_product(*both, rng), [both[number % 2]])
    service.add_vectors(images)
    service.settle()
    assert service.sql("table tagrel.field_status") == []
    true = {key for key in images if key.startswith("dog/beach/")}
    assert len(true.symmetric_difference(found(service, "'{dog,beach}'"))) < len(true) / 5


def test_what_a_replaced_yes_implied_lapses(shop):
    shop.sql("select tagrel.add_field('colour'), tagrel.imply('colour:red', 'warm')")
    shop.settle()
    judge(shop, "green/hat/15", "colour:red", True)
    assert shown(shop, "green/hat/15", "warm") == {"warm": "reviewer"}
    judge(shop, "green/hat/15", "colour:blue", True)
    assert shown(shop, "green/hat/15", "warm") == {}


def test_an_item_takes_the_latest_yes_and_else_its_owners_value(shop):
    shop.sql("update tagrel.images set item = 'A' where key in ('green/hat/13', 'green/hat/14', 'red/hat/0')")
    value = "select tag from tagrel.item_values where field = 'colour'"
    assert shop.value(value) == "colour:red"
    for key, tag in [("green/hat/13", "colour:blue"), ("green/hat/14", "colour:red"), ("red/hat/0", "colour:red")]:
        judge(shop, key, tag, True)
        assert shop.value(value) == tag


def test_a_dispute_is_settled_only_by_an_answer_that_could_see_both_sides(learned):
    for reviewer, relevant in [("Ann", False), ("Ann", True), ("Bob", True), ("Bob", False), ("Bob", False)]:
        judge(learned, "dog/29", "dog", relevant, reviewer)
    assert learned.sql("select yes, no, settled from tagrel.disagreements") == [(["Ann"], ["Bob"], False)]
    judge(learned, "dog/29", "dog", True, "Ann")
    assert learned.value("select settled from tagrel.disagreements")


def test_a_facets_count_is_what_its_search_finds(shop):
    hats = found(shop, "'{type:boot}'")
    facets = shop.sql("select field, tag, images from tagrel.facets(:keys)", keys=hats)
    assert [images for *_, images in facets] == [len(found(shop, f"'{{type:boot,{tag}}}'")) for _, tag, _ in facets]
    coloured = shop.value(
        "select count(*) from tagrel.field_values where field = 'colour' and image_key = any (:keys)", keys=hats
    )
    assert sum(images for field, _, images in facets if field == "colour") == coloured <= len(hats)


@pytest.mark.parametrize("choice", ["min_probability=0.1", "min_probability=0.99", "owners_only=true"])
def test_a_facet_is_counted_with_the_choices_of_its_search(shop, client_of, choice):
    def get(route, more=""):
        return client_of(shop).get(f"/api/v1/{route}?tag=type:boot&{choice}{more}").json()["results"]

    counts = {row["tag"]: row["images"] for row in get("facets")}
    assert len(counts) > 1
    assert counts == {tag: len(get("search", f"&limit=200&tag={tag}")) for tag in counts}


def test_the_owners_photos_come_first_and_can_be_asked_for_alone(service):
    images = subjects(each=60, tagged=40)
    own = [f"dog/{number}" for number in range(0, 60, 10)]
    for key, (_, tags) in images.items():
        tags += ["Rex"] * (key in own) + ["Canon"] * key.endswith(("1", "2", "3"))
    service.add_vectors(images)
    service.settle()
    results = found(service, "'{Rex}'")
    assert len(results) > len(own)
    assert sorted(results[:6]) == sorted(found(service, "'{Rex}', owners_only => true")) == own
    assert sorted(row["image"] for row in service.table("search", "Rex", "--owners-only")) == own


def test_the_image_pages_headings_agree_with_its_figures(learned, client_of):
    learned.configure(max_tags=1)
    learned.sql("select tagrel.imply('dog', 'animal')")
    learned.settle()
    assert len(learned.annotations("dog/29")) == 1
    page = client_of(learned).get("/image?key=dog/29").text
    suggested = page[page.index('id="Suggested"') : page.index('id="Less-likely"')]
    assert 'id="tag-dog"' in suggested
    assert 'id="tag-animal"' in suggested


def test_a_certificate_drops_a_pair_whose_owner_has_since_written_another_value(shop):
    shop.configure(retrain_after_change=100)
    shop.sql("select tagrel.start_audit(0.5, field => 'colour')")
    while shop.sql("insert into tagrel.judgments select image_key, tag, true from tagrel.audit_queue limit 1"):
        pass
    unjudged = (
        "select min(image_key) from tagrel.certified where image_key not in (select image_key from tagrel.judgments)"
    )
    key = shop.value(unjudged + " and image_key <> 'blue/boot/15'")
    shop.sql("insert into tagrel.user_tags values (:key, 'colour:mauve')", key=key)
    shop.settle()
    certified = shop.column("select image_key from tagrel.certified")
    assert certified
    assert key not in certified


def test_the_missing_queue_holds_what_a_model_alone_says(shop):
    with shop.engine.connect() as db:
        cards = review_queues.queue(db, "missing", None, 1000)
    by_models = shop.sql("select image_key, tag from tagrel.image_tags where shown and source = 'model'")
    assert sorted(card[:2] for card in cards) == sorted(by_models)


@pytest.fixture
def plants(learned):
    """Three photos are tagged plant, which is too few to learn it."""
    rng = np.random.default_rng(0)
    learned.add_vectors({f"plant/{number}": (subject_vector("plant", rng), ["plant"]) for number in range(3)})
    learned.settle()
    return learned


@pytest.mark.parametrize(
    ("step", "undoing"),
    [
        ("select tagrel.imply('dog', 'plant')", ["select tagrel.imply('dog', 'plant', false)"]),
        ("select tagrel.alias_tag('dog', 'plant')", ["select tagrel.alias_tag('dog', null)"]),
        (
            "insert into tagrel.judgments select 'dog/' || n, 'plant', true from generate_series(1, 4) n",
            ["delete from tagrel.judgments where id = (select max(id) from tagrel.judgments)"] * 4,
        ),
    ],
    ids=["a parent", "an alias", "yeses"],
)
def test_a_model_that_rests_on_what_was_taken_back_goes(plants, step, undoing):
    before = plants.sql("select * from tagrel.image_tags where tag = 'plant' order by 1")
    plants.sql(step)
    plants.settle()
    assert "plant" in plants.versions()
    for statement in undoing:
        plants.sql(statement)
        plants.settle()
    assert "plant" not in plants.versions()
    assert plants.sql("select * from tagrel.image_tags where tag = 'plant' order by 1") == before
    assert follows_the_rules(plants)


def test_a_model_that_read_a_withdrawn_description_is_not_kept_for_want_of_examples(learned):
    learned.sql("select tagrel.add_tag('dog', 'a cat')")
    learned.settle()
    learned.sql("delete from tagrel.images where key ^@ 'dog/' or key = 'boat/25'")
    learned.settle()
    assert learned.versions()["dog"] == 2
    learned.sql("select tagrel.add_tag('dog', '')")
    learned.settle()
    assert learned.versions()["dog"] == 1


def test_the_version_from_before_a_review_outlasts_changes_of_relatives(learned):
    learned.configure(keep_versions=1)
    for tag in ("dog", "cat", "tree"):
        judge(learned, f"{tag}/29", tag, True)
    learned.settle()
    for implied in ("true", "false"):
        for parent in ("cat", "tree"):
            learned.sql(f"select tagrel.imply('dog', :parent, {implied})", parent=parent)
            learned.settle()
    assert learned.versions()["dog"] == 6
    assert 1 in learned.column("select version from tagrel.model_versions where tag = 'dog'")


@pytest.mark.parametrize("moment", ["-infinity", "infinity", "20000-01-01", "0100-01-01 BC"])
def test_a_judgment_at_a_time_that_no_clock_gives_is_refused(learned, moment):
    with pytest.raises(DBAPIError, match="judged_at_is_between"):
        learned.sql(
            "insert into tagrel.judgments (image_key, tag, relevant, judged_at) values ('dog/0', 'dog', true, :at)",
            at=moment,
        )


def test_the_feeds_shortcut_leaves_out_the_images_that_need_the_whole_rule(learned):
    def subjects_taken():
        return {key.partition("/")[0] for key in Rules(learned).check_shortcuts(learned)}

    assert subjects_taken() == {"dog", "cat", "boat", "tree"}
    judge(learned, "boat/29", "boat", False)
    assert "boat/29" not in Rules(learned).check_shortcuts(learned)
    learned.sql("select tagrel.restrict_tag('cat', 'search_only')")
    assert subjects_taken() == {"dog", "boat", "tree"}
    learned.sql("update tagrel.tags set term_id = '1', label = 'tree' where name = 'tree'")
    assert subjects_taken() == {"dog", "boat"}
    learned.sql("select tagrel.imply('rare', 'dog'); insert into tagrel.user_tags values ('boat/25', 'rare')")
    learned.until("exists (select from tagrel.relations)")
    assert "boat/25" not in Rules(learned).check_shortcuts(learned)
    Rules(learned).check_views(learned)


@pytest.mark.parametrize("seed", range(2))
def test_tangled_words_on_a_deep_hierarchy_follow_the_rules(shop, seed):
    shop.sql(
        """
        select tagrel.add_field('type'), tagrel.alias_tag('welly', 'type:boot'), tagrel.add_tag('type:clog');
        select tagrel.imply(tag, parent) from (values
            ('type:boot', 'footwear'), ('type:sandal', 'footwear'), ('footwear', 'clothes'), ('type:hat', 'clothes'),
            ('crimson', 'colour:red'), ('colour:red', 'warm'), ('fez', 'type:hat'), ('fez', 'crimson')
        ) steps (tag, parent);
        update tagrel.images set item = (id % 40)::text where id % 3 = 0
        """
    )
    shop.settle()
    rng = np.random.default_rng(seed)
    keys = [*rng.choice(shop.column("select key from tagrel.images order by 1"), 40).tolist(), *["blue/boot/15"] * 2]
    tags = shop.column("select tag from tagrel.tag_status order by 1")
    for _ in range(150):
        judge(shop, str(rng.choice(keys)), str(rng.choice(tags)), bool(rng.random() < 0.5))
    for key in keys[::2]:
        shop.sql("select tagrel.add_image(:key, tags => array[:tag])", key=key, tag=str(rng.choice(tags)))
    Rules(shop).check_views(shop)
    shop.settle()
    assert follows_the_rules(shop)
    Rules(shop).check_feed(shop)
