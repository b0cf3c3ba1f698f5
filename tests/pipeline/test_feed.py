"""The change feed lists the images whose results changed: all of them, and no others."""

import json

import pytest
from sqlalchemy import text
from sqlalchemy.exc import DBAPIError

from tagrel_index.store.database.backup import back_up, restore
from tests.service import subjects

RESULTS = """
    select image_key, array_agg(tag order by tag collate "C"), (
        select coalesce(jsonb_object_agg(field, tag), '{}') from tagrel.field_values where image_key = a.image_key)
    from tagrel.annotations a group by 1
"""


class Reader:
    """An application's copy of the results, which it takes from the feed alone."""

    def __init__(self, service):
        self.service, self.cursor, self.copy = service, None, {}

    def read(self, max_rows=50, pages=100):
        """The keys that the feed gives."""
        keys = []
        for _ in range(pages):
            page = self.service.sql("select * from tagrel.changes(:after, :n)", after=self.cursor, n=max_rows)
            if not page:
                break
            for cursor, key, deleted, tags, fields, _ in page:
                assert not (deleted and tags)
                self.cursor, self.copy[key] = cursor, (tags, fields)
                keys.append(key)
        self.copy = {key: results for key, results in self.copy.items() if results[0]}
        return keys

    def check(self):
        """Once workers finish, the copy must equal the views. Returns the keys read, and those that differed."""
        self.service.settle()
        before, keys = dict(self.copy), self.read()
        assert self.copy == {key: (tags, fields) for key, tags, fields in self.service.sql(RESULTS)}
        return sorted(keys), sorted(key for key in before | self.copy if before.get(key) != self.copy.get(key))


def test_every_kind_of_change_is_reported_and_nothing_else(shop):
    reader = Reader(shop)
    assert len(reader.check()[0]) == 144
    # So that each step has one effect, no tag is retrained, and the colours stay a field without their owner tags.
    shop.sql("select tagrel.freeze_tag(tag), tagrel.add_field('colour') from tagrel.tag_status")
    steps = {
        "insert into tagrel.judgments values ('red/hat/0', 'colour:blue', true)": 1,
        "insert into tagrel.judgments values ('red/hat/1', 'colour:red', true)": 0,
        "insert into tagrel.judgments values ('red/hat/2', 'Sale', true), ('red/hat/3', 'sale', true)": 2,
        "update tagrel.judgments set relevant = false where image_key = 'red/hat/2'": 1,
        "insert into tagrel.clicks values ('red/hat/4', 'x'); update tagrel.images set owner = 'ann'": 0,
        "insert into tagrel.user_tags values ('red/hat/14', 'colour:red')": 0,
        "select tagrel.add_image('no picture')": 0,
        "select tagrel.block_tag('sale')": 1,
        "select tagrel.block_tag('type:boot')": 48,
        "select tagrel.block_tag('type:boot', false)": 48,
        "select tagrel.imply('colour:blue', 'cold')": None,
        "select tagrel.alias_tag('type:sandal', 'type:boot')": None,
        "select tagrel.remove_field('type')": None,
        "update tagrel.settings set value = '1' where name = 'suspect_below'; select tagrel.retrain_stale()": None,
        "truncate tagrel.user_tags": None,
        "truncate tagrel.judgments": 1,
        "update tagrel.images set key = 'renamed' where key = 'green/hat/0'": 2,
        "update tagrel.user_vectors v set vector = other.vector from tagrel.user_vectors other"
        " where (v.image_key, other.image_key) = ('red/hat/5', 'blue/hat/1')": 1,
        "delete from tagrel.images where key ^@ 'green/boot/'": 16,
    }
    for statement, count in steps.items():
        shop.sql(statement)
        reported, differing = reader.check()
        assert reported == differing, statement
        assert len(reported) == count if count is not None else reported, statement
    keys = shop.column("select key from tagrel.images")
    shop.sql("truncate tagrel.images cascade")
    assert reader.check()[0] == sorted(keys)
    assert shop.value("select bool_and(deleted) from tagrel.changes()")


def test_new_models_report_only_the_images_whose_tags_differ(learned):
    reader = Reader(learned)
    reader.check()
    learned.sql("select tagrel.retrain('dog')")
    assert (reader.check(), learned.versions()["dog"]) == (([], []), 2)
    learned.add_vectors(subjects(["fish"], each=12, tagged=8))
    reported, differing = reader.check()
    assert reported == differing
    assert {f"fish/{number}" for number in range(12)} <= set(reported)


def test_transactions_that_commit_out_of_order_lose_nothing_and_hold_nothing_up(learned):
    reader = Reader(learned)
    reader.check()
    with learned.engine.begin() as slow:
        slow.execute(text("delete from tagrel.images where key = 'dog/29'"))
        learned.sql("delete from tagrel.images where key = 'cat/29'")
        learned.until("exists (select from tagrel.changes() where deleted)")
        assert reader.read() == ["cat/29"]
    assert "dog/29" in reader.check()[0]


def test_an_attached_row_that_goes_and_comes_back_is_followed(service):
    service.sql(
        """
        create table photos (id integer primary key, path text); insert into photos values (1), (2);
        select tagrel.attach('photos', 'id', 'path', mode => 'light')
        """
    )
    service.settle()
    service.sql("insert into tagrel.judgments values ('1', 'sea', true), ('2', 'sea', true)")
    reader = Reader(service)
    assert reader.check()[0] == ["1", "2"]
    # A report comes while the rows are gone, and before a worker has followed them.
    service.sql("delete from photos; select tagrel._note_images('{1}'), tagrel._report()")
    assert reader.read() == ["1"]
    service.sql("insert into photos values (1)")
    assert (reader.check()[0], list(reader.copy)) == (["1", "2"], ["1"])


def test_a_cursor_that_would_miss_something_is_refused(learned, tmp_path):
    early, late = Reader(learned), Reader(learned)
    early.check()
    learned.sql("delete from tagrel.images where key = 'dog/29'")
    learned.settle()
    late.read(max_rows=1, pages=1)
    learned.sql("update tagrel.feed set changed_at = now() - interval '29 days'; select tagrel._report()")
    assert learned.column("select image_key from tagrel.changes(:after)", after=early.cursor) == ["dog/29"]
    learned.sql("update tagrel.feed set changed_at = now() - interval '31 days'; select tagrel._report()")
    with pytest.raises(DBAPIError, match="has expired"):
        early.read()
    assert len(late.check()[0]) == 118  # it began after the deletion, and what is not deleted is kept for good
    back_up(learned.engine, tmp_path / "backup")
    restore(learned.engine, tmp_path / "backup", replace=True)
    with pytest.raises(DBAPIError, match="before this one was restored"):
        late.read()


def test_the_command_and_the_route(learned, client_of):
    everything = learned.sql("select cursor, image_key, tags from tagrel.changes()")
    printed = json.loads(learned.run("changes", "--after", everything[1][0], "--json").stdout)
    assert [(row["cursor"], row["image"], row["tags"]) for row in printed] == everything[2:]

    def get(**parameters):
        return client.get("/api/v1/changes", params=parameters)

    client = client_of(learned)
    first = get(limit=2).json()
    rest = get(after=first["cursor"]).json()
    assert [(row["cursor"], row["image"], row["tags"]) for row in first["results"] + rest["results"]] == everything
    assert get(after=rest["cursor"]).json() == {"results": [], "cursor": rest["cursor"]}
    assert [get(after=after).status_code for after in ("17", "", "00000000" + rest["cursor"][8:])] == [422, 422, 409]


def test_done_is_told_from_done_with_nothing_learned(service, client_of):
    def standing():
        image = client_of(service).get("/api/v1/images/dog/0").json()
        assert service.sql("select distinct state, learned from tagrel.image_status") == [("done", image["learned"])]
        return image["learned"], [row["tag"] for row in image["annotations"]]

    service.add_vectors(subjects(["dog", "cat"], each=15, tagged=0))
    service.settle()
    assert standing() == (False, [])
    service.sql("insert into tagrel.user_tags select key, left(key, 3) from tagrel.images")
    service.until("exists (select from tagrel.image_status where learned)")
    assert standing() == (True, ["dog"])
