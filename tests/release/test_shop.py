"""docs/shop.md, statement by statement. The pictures are simulated, and their truth answers the audit."""

import re
from pathlib import Path

from tests.service import colour_image

COLOURS = ("red", "green", "blue")
PRODUCTS, WITH_A_COLOUR = 120, 36


def true_colour(product):
    return COLOURS[product % len(COLOURS)]


def test_the_shop_fills_its_column_and_keeps_its_cache(colour_service, tmp_path):
    shop, page = colour_service, (Path(__file__).parents[2] / "docs" / "shop.md").read_text(encoding="utf-8")
    blocks = re.findall(r"```sql\n(.*?)```", page.replace("/srv/photos", str(tmp_path)), re.DOTALL)
    tables, attach, start_audit, queue, judge, standing, fill, cache, refresh = blocks

    def add(product):
        path = tmp_path / f"{product}.png"
        path.write_bytes(colour_image(true_colour(product), product))
        sql = "insert into products values (:id, 'No. ' || :id, :colour); insert into photos values (:id, :id, :path)"
        shop.sql(sql, id=product, colour=true_colour(product) if product < WITH_A_COLOUR else None, path=str(path))

    def refreshed():
        shop.settle()
        return sum(iter(lambda: shop.value(refresh), 0))

    def cached():
        return dict(shop.sql("select photo_id, fields ->> 'colour' from photo_tags"))

    shop.sql(tables)
    for product in range(PRODUCTS):
        add(product)
    shop.sql(attach)
    shop.settle()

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
