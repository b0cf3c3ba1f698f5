"""The shop guide, statement by statement. The pictures are simulated, and their truth answers the audit."""

import re
from pathlib import Path

GUIDE = Path(__file__).parents[2] / "docs" / "guides" / "shop.md"
COLOURS = ("red", "green", "blue")
PRODUCTS, WITH_A_COLOUR = 120, 60


def true_colour(product):
    return COLOURS[product % len(COLOURS)]


def test_the_shop_fills_its_column_and_keeps_its_cache(colour_service, tmp_path):
    shop, page = colour_service, GUIDE.read_text(encoding="utf-8").replace("/tmp/shop", str(tmp_path))
    [drawing] = re.findall(r"```python\n(.*?)```", page, re.DOTALL)
    blocks = re.findall(r"```sql\n(.*?)```", page, re.DOTALL)
    tables, rows, attach, values, start_audit, queue, judge, standing, fill, cache, refresh = blocks
    judge = judge.replace("'100', 'colour:green', true", ":image_key, :tag, :relevant")

    def add(product):
        sql = "insert into products values (:id, 'No. ' || :id); insert into photos values (:id, :id, :path)"
        shop.sql(sql, id=product, path=str(tmp_path / f"{product}.png"))

    def refreshed():
        shop.settle()
        return sum(iter(lambda: shop.value(refresh), 0))

    def cached():
        return dict(shop.sql("select photo_id, fields ->> 'colour' from photo_tags"))

    exec(drawing.replace(f"range({PRODUCTS})", f"range({PRODUCTS + 1})"), {})  # one more, for a product added later
    shop.sql(tables)
    shop.sql(rows)
    assert shop.sql("select count(*), count(colour) from products") == [(PRODUCTS, WITH_A_COLOUR)]
    shop.sql(attach)
    shop.settle()
    assert [tag for _, tag, _ in shop.sql(values)] == ["colour:green", "colour:blue", "colour:red"]

    shop.sql(start_audit)
    assert shop.sql(fill) == 0
    while asked := shop.sql(queue):
        for key, tag in asked:
            shop.sql(judge, image_key=key, tag=tag, relevant=tag == f"colour:{true_colour(int(key))}")
    shop.settle()
    [(state, judged, _, pairs)] = shop.sql(standing)
    assert (state, judged < pairs) == ("certified", True)
    owner_tags = shop.sql("table tagrel.user_tags")
    assert shop.sql(fill) == pairs > (PRODUCTS - WITH_A_COLOUR) / 2
    filled = dict(shop.sql("select id, inferred_colour from products where inferred_colour is not null"))
    assert filled == {product: true_colour(product) for product in filled}

    shop.sql(cache)
    assert refreshed() == PRODUCTS
    assert shop.sql("table tagrel.user_tags") == owner_tags  # what was filled in did not become evidence
    expected = {product: f"colour:{true_colour(product)}" for product in range(PRODUCTS + 1)}
    add(PRODUCTS)
    shop.sql("delete from products where id = 0")
    shop.sql(judge, image_key="1", tag="colour:blue", relevant=True)
    del expected[0]
    assert (refreshed(), cached()) == (3, expected | {1: "colour:blue"})
    assert refreshed() == 0
