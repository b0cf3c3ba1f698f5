"""What people wrote can always be found, and filters work alone and together."""

import subprocess
from pathlib import Path

import pytest
from sqlalchemy.exc import DBAPIError

from tagrel_index.store.database.cluster import find_programs
from tagrel_index.store.database.schema import upgrade


def found(service, arguments):
    return service.column(f"select image_key from tagrel.search({arguments})")


def test_a_keyword_is_found_with_no_model_and_before_any_worker_has_run(learned):
    learned.sql(
        "select tagrel.add_image('new', tags => '{Spain,dog}'); insert into tagrel.user_tags values ('cat/3', 'spain')"
    )
    rows = learned.sql("select image_key, probability, user_tagged, doubted from tagrel.search('{SPAIN}')")
    assert rows == [("cat/3", None, True, False), ("new", None, True, False)]
    assert found(learned, "'{spain,cat}'") == ["cat/3"]
    assert found(learned, "'{spain,dog}'") == ["new"]
    assert found(learned, "'{dog}'")[-1] == "new"
    assert found(learned, "'{spain}', min_probability => 0.5") == []
    assert set(found(learned, "'{cat}'")) - set(found(learned, "'{cat}', '{spain}'")) == {"cat/3"}
    learned.sql("insert into tagrel.judgments values ('cat/3', 'spain', false)")
    assert found(learned, "'{spain}'") == ["new"]
    assert "cat/3" in found(learned, "'{cat}', '{spain}'")


@pytest.mark.parametrize(
    "loss",
    [
        "delete from tagrel.user_tags where (image_key, tag) = ('dog/5', 'dog')",
        "delete from tagrel.images where key = 'dog/5'",
    ],
)
def test_a_keyword_is_found_at_once_though_another_image_has_just_lost_it(learned, loss):
    learned.sql(f"{loss}; insert into tagrel.user_tags values ('cat/3', 'dog')")
    assert found(learned, "'{dog,cat}'") == ["cat/3"]


def test_a_doubted_keyword_is_marked_and_hidden_only_on_request(learned):
    learned.sql(
        "update tagrel.scores set probability = 0.001 from tagrel.images where image_id = id and key = 'boat/25'"
    )
    assert learned.column("select image_key from tagrel.search('{dog}') where doubted") == ["boat/25"]
    assert "boat/25" not in found(learned, "'{dog}', min_probability => 0.5")
    assert "boat/25" not in found(learned, "'{boat}', '{dog}'")
    learned.sql("insert into tagrel.judgments values ('boat/25', 'dog', false)")
    assert "boat/25" not in found(learned, "'{dog}'")


def test_a_keyword_is_found_by_its_alias_and_its_parent_until_it_is_blocked(learned):
    learned.sql("select tagrel.alias_tag('scarce', 'rare'), tagrel.imply('rare', 'unusual')")
    learned.until("exists (select from tagrel.relations)")
    assert found(learned, "'{scarce}'") == found(learned, "'{unusual}'") == ["dog/0", "dog/1"]
    learned.sql("select tagrel.block_tag('rare')")
    assert found(learned, "'{rare}'") == []


def test_filters_work_alone_newest_first(learned):
    learned.sql("update tagrel.images set owner = 'ann' where key in ('dog/3', 'cat/4')")
    assert found(learned, "owner => 'ann'") == ["cat/4", "dog/3"]
    assert found(learned, "owner => 'ann', none_of => '{cat}'") == ["dog/3"]
    assert found(learned, "key_prefix => 'cat/', max_rows => 2, skip_rows => 1") == ["cat/28", "cat/27"]
    assert found(learned, "none_of => '{tree,boat,cat}', max_rows => 30") == [f"dog/{n}" for n in range(29, -1, -1)]
    assert found(learned, "'{dog}', among => '{}'") == []
    with pytest.raises(DBAPIError, match="at least one tag"):
        found(learned, "'{}'")


def test_a_file_name_finds_its_photo_unless_it_is_a_tag(learned):
    keys = ["trip/IMG_7.JPG", "home/img_7.png", "trip/Café 1.2.jpg", "trip/rare.jpg"]
    learned.sql("insert into tagrel.images (key) select unnest(:keys)", keys=keys)
    assert found(learned, "'{img_7.jpg}'") == found(learned, "'{trip/IMG_7.JPG}'") == ["trip/IMG_7.JPG"]
    assert sorted(found(learned, "'{IMG_7}'")) == sorted(keys[:2])
    assert found(learned, "'{CAFÉ 1.2}'") == [keys[2]]
    assert found(learned, "'{IMG_7}', '{img_7.png}'") == [keys[0]]
    assert found(learned, "'{rare}'") == ["dog/0", "dog/1"]


def test_among_fills_the_page_whether_it_keeps_few_or_many(learned):
    learned.sql(
        """
        select setseed(0); insert into tagrel.images (key) select generate_series(1, 6000);
        insert into tagrel.scores select id, entry_id, 0, 0.4 + 0.5 * random(), true
        from tagrel.images, tagrel._active_models where tag = 'dog' and key !~ '/'; analyze
        """
    )
    for one_in in (1000, 2):
        kept = [str(n) for n in range(one_in, 6001, one_in)]
        scan = """
            select image_key from tagrel.relevance where tag = 'dog' and image_key = any (:kept)
            order by probability desc
        """
        asked = "select image_key from tagrel.search('{dog}', among => :kept, max_rows => 5)"
        assert learned.column(asked, kept=kept) == learned.column(scan, kept=kept)[:5]


def test_facets_count_tags_and_fields(shop):
    shop.sql("select tagrel.add_field('type')")
    shop.settle()
    shop.sql("insert into tagrel.user_tags values ('red/hat/1', 'Sale')")
    shop.sql("insert into tagrel.judgments values ('red/hat/2', 'type:boot', true)")
    shop.sql("delete from tagrel.images where key ~ '/1[2-5]$' and key <> 'red/boot/12'")  # all others are tagged
    reds = "select * from tagrel.facets(array(select image_key from tagrel.search(key_prefix => 'red/')))"
    assert shop.sql(reds) == [
        ("colour", "colour:red", 37),
        ("type", "type:boot", 14),
        ("type", "type:sandal", 12),
        ("type", "type:hat", 11),
        (None, "Sale", 1),
    ]


def test_a_view_of_the_first_releases_search_survives_the_upgrade(new_service):
    with new_service(template="template0") as service:
        restore = [find_programs() / "pg_restore", "--no-owner", "-d", service.environment["TAGREL_DATABASE_URL"]]
        subprocess.run([*restore, Path(__file__).parents[1] / "release/formats/0001.dump"], check=True)
        service.sql("create view dogs as select * from tagrel.search('{dog}', min_probability => 0.5)")
        before = service.column("select image_key from dogs")
        upgrade(service.engine, service.settings)
        assert sorted(service.column("select image_key from dogs")) == sorted(before) != []
