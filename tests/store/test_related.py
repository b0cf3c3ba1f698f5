"""Tags, attributes, titles and items, wherever an application's schema keeps them."""

import re
from pathlib import Path

import pytest
from sqlalchemy.exc import DBAPIError

SHOP = """
    create table brands (id integer primary key, name text);
    create table products (id uuid primary key, sku text, title text, colour text, brand_id integer, stock integer);
    create table tags (id integer primary key, name text);
    create table product_tags (product_id uuid, tag_id integer);
    create table photos (id integer primary key, product_id uuid, path text, keywords text[]);
    insert into brands values (1, 'Acme');
    insert into products values (md5('a')::uuid, 'A', 'A red boot', 'red', 1), (md5('b')::uuid, 'B', ' ', '', null);
    insert into tags values (1, 'boot'), (2, 'winter, warm');
    insert into product_tags values (md5('a')::uuid, 1), (md5('a')::uuid, 2), (md5('b')::uuid, 2);
    insert into photos values (1, md5('a')::uuid), (2, md5('a')::uuid), (3, md5('b')::uuid), (4, null)
"""
BOOT = ("A", ["boot", "brand:Acme", "colour:red", "winter, warm"], ["A red boot"])
NOTHING = (None, [], [])


def described(service):
    service.settle()
    sql = """
        select item, array(select tag::text from tagrel.user_tags where image_key = key order by 1),
            array(select text from tagrel.captions where image_key = key order by 1)
        from tagrel.images order by key
    """
    return service.sql(sql)


@pytest.mark.parametrize("mode", ["light", "immediate"])
def test_the_manuals_shop_is_followed_through_every_table(service, mode):
    service.sql(SHOP)
    page = (Path(__file__).parents[2] / "docs" / "attaching.md").read_text(encoding="utf-8")
    for statements in re.findall(r"```sql\n(.*?)```", page, re.DOTALL):
        service.sql(statements.replace("'light'", repr(mode)))
    assert described(service) == [BOOT, BOOT, ("B", ["winter, warm"], []), NOTHING]
    assert service.column("select field from tagrel.field_status order by 1") == ["brand", "colour"]

    service.sql("update products set stock = 3")
    assert service.sql("table tagrel.jobs") == []
    service.sql(
        """
        insert into tagrel.captions values ('1', 'by hand');
        update tags set name = 'shoe' where id = 1; delete from product_tags where tag_id = 2;
        update products set colour = 'blue', title = 'A blue shoe' where sku = 'A';
        update products set brand_id = 1 where sku = 'B';
        update photos set product_id = md5('b')::uuid where id = 2
        """
    )
    shoe, other = ("A", ["brand:Acme", "colour:blue", "shoe"], ["A blue shoe", "by hand"]), ("B", ["brand:Acme"], [])
    assert described(service) == [shoe, other, other, NOTHING]

    service.sql("truncate brands; select tagrel.detach('product_tags'); update tags set name = 'unfollowed'")
    assert [tags for _, tags, _ in described(service)] == [["colour:blue"], [], [], []]
    service.sql("select tagrel.detach('photos')")
    assert service.sql("select tgname from pg_trigger where tgname ^@ 'tagrel'") == []


def test_columns_of_the_photos_own_table(service):
    service.sql(
        """
        create table photos (id integer, path text, "Main colour" text, size integer, title text, product integer);
        select tagrel.attach('photos', 'id', 'path', item_column => 'product', title_column => 'title',
            field_columns => '{Main colour,size}');
        insert into photos values (1, null, 'red', 42, 'A boot', 7), (2, null, null, null, null, null)
        """
    )
    assert described(service) == [("7", ["Main colour:red", "size:42"], ["A boot"]), NOTHING]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("'tags', 'id', 'tag_id', through => 'product_tags'", "not related to public.photos yet"),
        ("'products', 'id', 'id'", "operator does not exist: uuid = integer"),
        ("'products', 'id', 'product_id', field => 'colour'", "needs the tag_column"),
        ("'products', 'id', 'nope'", "public.photos has no column nope"),
        ("'tagrel.images', 'key', 'path'", "not a lasting table of your own"),
    ],
)
def test_a_wrong_relation_is_refused(service, arguments, cause):
    service.sql(f"{SHOP}; select tagrel.attach('photos', 'id', 'path')")
    with pytest.raises(DBAPIError, match=cause):
        service.sql(f"select tagrel.attach_related('photos', {arguments})")


def test_the_commands_and_routes(service):
    service.sql(SHOP)
    api = service.client("http://127.0.0.1/api/v1")
    photos = {"table": "photos", "key_column": "id", "uri_column": "path", "mode": "light"}
    assert api.post("/tables/attach", json=photos).json() == {"rows": 4}
    assert "does not exist" in api.post("/tables/attach", json=photos | {"table": "nope"}).json()["detail"]
    assert api.post("/tables/attach", json=photos | {"key_column": "nope"}).status_code == 422
    relate = "tables relate photos products --on id --equals product_id --field colour --item sku --no-wait"
    service.run(*relate.split())
    brands = {"related": "brands", "related_column": "id", "equals_column": "brand_id", "through": "products"}
    assert api.post("/tables/relate", json={"table": "photos", **brands, "tag_column": "name"}).status_code == 204
    assert api.post("/tables/compare").json() == {"queued": 1}
    assert described(service)[0] == ("A", ["Acme", "colour:red"], [])
    [listed] = api.get("/tables").json()["results"]
    assert (listed["images"], listed["related_tables"]) == (4, ["public.products", "public.brands"])
    service.sql("drop table photos")
    assert "is gone" in service.table("tables")[0]["problem"]
    assert api.post("/tables/detach", json={"table": "public.photos"}).status_code == 204
    assert described(service) == []
