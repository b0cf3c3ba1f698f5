"""Which image a table means by an address, by another machine's path, or by a path from its own folder."""

import pytest

from tagrel_index.formats.kinds import Record
from tagrel_index.pipeline.importing.rows import stage_records
from tagrel_index.store.database.connection import pairs, run

FILES = """top.jpg|café chair.jpg|50%20off.jpg|day1/a.jpg|day2/a.jpg|day2/only.jpg|x/train/data/1.jpg|x/test/data/1.jpg
    |day1/top.jpg|f/pier_18000000001_o.jpg|f/18000000002_0a1b2c3d4e_o.jpg|my cup (2).jpg
    |scan.pdf|scan.pdf#page=2"""


@pytest.fixture(scope="module")
def matching(new_service, tmp_path_factory):
    top = tmp_path_factory.mktemp("names").resolve() / "photos"
    with new_service() as service, service.engine.connect() as db:
        for name in map(str.strip, FILES.split("|")):
            (top / name).parent.mkdir(parents=True, exist_ok=True)
            (top / name).touch()
            run(db, "insert into tagrel.images values (:key, :uri)", key=f"photos/{name}", uri=str(top / name))

        def matching(*names, table_in=".."):
            records = [Record("", name, ("tag", 1)) for name in names]
            stage_records(db, "tags", records, "photos", (top / table_in).resolve())
            found = pairs(db, "select image, substr(key, length('photos/') + 1) from matched")
            return [found[name] for name in names]

        yield matching


@pytest.mark.parametrize(
    ("name", "image"),
    [
        ("https://shop.test/files/1/top.jpg?v=17#zoom", "top.jpg"),
        ("//shop.test/2024/cafe%CC%81%20chair.jpg", "café chair.jpg"),
        ("https://shop.test/50%20off.jpg", "50%20off.jpg"),
        ("https://shop.test/2024/only.jpg", "day2/only.jpg"),
        ("s3://bucket/shoot/day2/a.jpg", "day2/a.jpg"),
        ("https://shop.test/2024/a.jpg", None),
        ("/data/local-files/?d=shoot/day1/a.jpg", "day1/a.jpg"),
        ("/data/upload/2/3f9a1c07-my_cup_2.jpg", "my cup (2).jpg"),
        ("https://studio.test/data/upload/2/3f9a1c07-only.jpg", "day2/only.jpg"),
        ("https://archive.test/files/scan.pdf#page=2", "scan.pdf#page=2"),
        (r"C:\Users\ann\shoot\DAY1\a.jpg", "day1/a.jpg"),
        (r"\\nas\share\train\data\1.jpg", "x/train/data/1.jpg"),
        ("/home/ann/pictures/top.jpg", "top.jpg"),
        ("test/data/1", "x/test/data/1.jpg"),
        ("18000000001", "f/pier_18000000001_o.jpg"),
        ("18000000002", "f/18000000002_0a1b2c3d4e_o.jpg"),
        ("day3/only.jpg", None),
        ("elsewhere/top", None),
        ("20240101-top.jpg", None),
        ("data/1.jpg", None),
    ],
)
def test_a_name_means_the_one_image_that_ends_like_it(matching, name, image):
    assert matching(name) == [image]


def test_a_name_is_first_taken_from_the_tables_own_folder(matching):
    assert matching("a.jpg", "a", "top.jpg", table_in="day1") == ["day1/a.jpg", "day1/a.jpg", "day1/top.jpg"]
    assert matching("1", table_in="x/test") == ["x/test/data/1.jpg"]
    assert matching("../data/1.jpg", table_in="x/test/data") == ["x/test/data/1.jpg"]
    assert matching("a.jpg", table_in=".") == [None]


def test_an_image_does_not_take_the_rows_of_its_namesakes(matching):
    assert matching("photos/day1/a.jpg", "not-imported/day1/a.jpg") == ["day1/a.jpg", None]
    assert matching("https://shop.test/05/top.jpg", "https://shop.test/06/top.jpg") == [None, None]
    assert matching("https://shop.test/05/top.jpg?v=1", "https://shop.test/05/top.jpg?v=2") == ["top.jpg"] * 2
