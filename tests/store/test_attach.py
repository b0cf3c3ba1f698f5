import pytest
from sqlalchemy.exc import DBAPIError

from tests.service import colour_image

ATTACH = "select tagrel.attach('\"My Photos\"', 'id', uri_column => 'path', tags_column => 'Key words')"


@pytest.fixture
def app(service):
    service.sql('create table "My Photos" (id text, path text, "Key words" text[], likes integer)')
    service.sql("""insert into "My Photos" values ('1', '/a.jpg', '{dog,sea}'), ('2', '/b.jpg', null)""")
    assert service.value(ATTACH) == 2
    return service


def mirrored(service):
    return service.sql(
        """
        select key, uri, array(select tag::text from tagrel.user_tags where image_key = key order by 1)
        from tagrel.images order by key
        """
    )


def test_it_backfills_and_then_follows(app):
    assert mirrored(app) == [("1", "/a.jpg", ["dog", "sea"]), ("2", "/b.jpg", [])]
    app.sql("insert into tagrel.user_tags values ('1', 'by hand')")
    app.sql("""insert into "My Photos" values ('3', '/c.jpg', '{cat}')""")
    app.sql("""update "My Photos" set id = '9', path = '/z.jpg', "Key words" = '{dog,sand}' where id = '1'""")
    app.sql("""delete from "My Photos" where id = '2'""")
    assert mirrored(app) == [("3", "/c.jpg", ["cat"]), ("9", "/z.jpg", ["by hand", "dog", "sand"])]
    app.sql('truncate "My Photos"')
    assert mirrored(app) == []


def test_a_change_to_another_column_queues_nothing(app):
    app.sql("delete from tagrel.jobs")
    app.sql('update "My Photos" set likes = 5')
    assert app.sql("table tagrel.jobs") == []


def test_an_odd_row_is_a_failure_and_the_write_goes_through(app):
    rows = "('3', '/c.jpg', array[repeat('x', 999)]), (null, '/d.jpg', null), ('4', '/e.jpg', '{NULL,\"\"}')"
    assert app.sql(f'insert into "My Photos" values {rows}') == 3
    failures = dict(app.sql("select image_key, error from tagrel.failures"))
    assert failures.keys() == {"3", None}
    assert "tag_is_1_to_160_characters" in failures["3"]
    app.sql("""update "My Photos" set "Key words" = '{short}' where id = '3'""")
    assert app.column("select image_key from tagrel.failures") == [None]
    assert [key for key, *_ in mirrored(app)] == ["1", "2", "3", "4"]


def test_a_renamed_column_does_not_break_the_application(app):
    app.sql('alter table "My Photos" rename path to place')
    assert app.sql("""insert into "My Photos" values ('3', '/c.jpg')""") == 1
    assert mirrored(app)[2] == ("3", "/c.jpg", [])


def test_detach_undoes_it(app):
    app.sql("select tagrel.detach('\"My Photos\"')")
    app.sql("""insert into "My Photos" values ('3', '/c.jpg')""")
    assert mirrored(app) == []
    assert app.value('select count(*) from "My Photos"') == 3


@pytest.mark.parametrize("table", ["judgments values ('1', 'sea', false)", "user_tags values ('1', 'by hand')"])
def test_detach_deletes_peoples_work_only_when_asked(app, client_of, table):
    app.sql(f"insert into tagrel.{table}")
    before = app.sql(f"select * from tagrel.{table.split()[0]} where image_key = '1' order by tag")
    client = client_of(app)
    assert client.post("/api/v1/tables/detach", json={"table": '"My Photos"'}).status_code == 204
    assert [key for key, *_ in mirrored(app)] == ["1"]
    app.sql(ATTACH)
    assert app.sql(f"table tagrel.{table.split()[0]} order by tag") == before
    client.post("/api/v1/tables/detach", json={"table": '"My Photos"', "keep_images": False})
    assert mirrored(app) == []


def test_the_command_says_how_many_images_stay(app):
    app.sql("insert into tagrel.judgments values ('1', 'sea', false)")
    assert "1 of its images stay" in app.run("tables", "detach", '"My Photos"').stderr


def test_a_wrong_column_is_named(app):
    with pytest.raises(DBAPIError, match="has no column nope"):
        app.sql("select tagrel.attach('\"My Photos\"', 'id', 'nope')")


def test_bytes_and_text_lists_are_indexed(colour_service):
    colour_service.sql("create table pictures (id serial, data bytea, tags text)")
    colour_service.sql(
        "select tagrel.attach('pictures', 'id', content_column => 'data', tags_column => 'tags', key_prefix => 'p/')"
    )
    colour_service.sql("insert into pictures (data, tags) values (:data, 'red; warm, AC/DC')", data=colour_image("red"))
    colour_service.settle()
    assert mirrored(colour_service) == [("p/1", None, ["AC/DC", "red", "warm"])]
    assert colour_service.value("select state from tagrel.image_status") == "done"
