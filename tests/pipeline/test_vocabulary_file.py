"""A trained vocabulary moves to another database, and a frozen tag keeps its model. The vectors are simulated."""

import io
import json
from zipfile import ZIP_DEFLATED, ZipFile

import pytest
from sqlalchemy.exc import DBAPIError

from tagrel_index.errors import InputError
from tagrel_index.pipeline.exporting.vocabulary import export_vocabulary
from tagrel_index.pipeline.importing.vocabulary import import_vocabulary
from tests.service import colour_image, products, subjects


def exported(service):
    file = io.BytesIO()
    with service.engine.begin() as db:
        export_vocabulary(db, file)
    return file.getvalue()


def take(service, content, freeze=True):
    with service.engine.begin() as db:
        return import_vocabulary(db, service.settings, io.BytesIO(content), "shop.zip", freeze)


def untagged(images, prefix=""):
    return {prefix + key: (vector, []) for key, (vector, _) in images.items()}


def repacked(content, **changes):
    """The archive with some parts changed: by a function of their bytes, or left out for None."""
    result = io.BytesIO()
    with ZipFile(io.BytesIO(content)) as old, ZipFile(result, "w", ZIP_DEFLATED) as new:
        for name in old.namelist():
            if change := changes.get(name, bytes):
                new.writestr(name, change(old.read(name)))
    return result.getvalue()


def edited(content, edit):
    def change(text):
        edit(contents := json.loads(text))
        return json.dumps(contents)

    return repacked(content, **{"vocabulary.json": change})


@pytest.fixture(scope="module")
def staging(new_service, _shop_template):
    with new_service(template=_shop_template) as service:
        service.sql(
            """
            select tagrel.imply('type:boot', 'footwear'), tagrel.imply('type:sandal', 'footwear'),
                tagrel.alias_tag('Wellington', 'type:boot'), tagrel.alias_tag('welly', 'Wellington'),
                tagrel.block_tag('Canon')
            """
        )
        service.settle()
        service.add_vectors(untagged(products(each=2), "new/"))
        service.settle()
        yield service


@pytest.fixture(scope="module")
def file(staging):
    return exported(staging)


def test_it_gives_the_same_answers_in_an_empty_database(staging, service, tmp_path):
    path = tmp_path / "shop.zip"
    staging.run("models", "export", path)
    assert "Imported 7 models" in service.run("models", "import", path, "--no-wait").stderr
    with ZipFile(path) as archive:
        assert not any(b"red/hat" in archive.read(name) for name in archive.namelist())
    service.settle()
    service.add_vectors(untagged(products(each=2), "new/"))
    service.until("not exists (select from tagrel.image_status where state = 'pending')")
    for query in (
        "select image_key, tag, rank, round(probability::numeric, 4) from tagrel.annotations where image_key ^@ 'new'",
        "select image_key, field, tag from tagrel.field_values where image_key ^@ 'new'",
        "select image_key, score::numeric(9, 3) from tagrel.search('{welly}', key_prefix => 'new')",
        "select tag, state, quality, field, implies, trained_at from tagrel.tag_status",
    ):
        assert sorted(service.sql(query)) == sorted(staging.sql(query)) != [], query
    assert take(service, path.read_bytes())[1:] == (0, 7)


def test_a_frozen_tag_is_not_retrained_until_it_is_thawed(shop, file, client_of):
    client = client_of(shop)
    shop.sql("select tagrel.retrain()")
    answer = client.post("/api/v1/models/import", files={"file": ("shop.zip", file)})
    assert (answer.status_code, answer.json()["features"]) == (202, "vectors")
    shop.settle()
    before = shop.versions()
    assert shop.sql("select distinct frozen, stale from tagrel.tag_status where version > 0") == [(True, False)]
    shop.sql("insert into tagrel.judgments values ('red/hat/0', 'colour:red', false)")
    shop.configure(seed=1)
    assert shop.sql("select tagrel.retrain(), tagrel.retrain_stale()") == [(0, 0)]
    with pytest.raises(DBAPIError, match="is frozen"):
        shop.sql("select tagrel.retrain('colour:red')")
    with pytest.raises(DBAPIError, match="no model in use"):
        shop.sql("select tagrel.freeze_tag('Canon')")
    shop.settle()
    assert (shop.versions(), "colour:red" in shop.annotations("red/hat/0")) == (before, False)
    assert client.get("/api/v1/images/red/hat/1?why=true").status_code == 200
    with ZipFile(io.BytesIO(client.post("/api/v1/models/export").content)) as ours, ZipFile(io.BytesIO(file)) as theirs:
        assert sorted(map(ours.read, ours.namelist()[1:])) == sorted(map(theirs.read, theirs.namelist()[1:]))

    assert client.post("/api/v1/tags/freeze", json={"tag": "colour:red", "frozen": False}).status_code == 204
    shop.settle()
    assert shop.versions() == before | {"colour:red": before["colour:red"] + 1}
    assert shop.stale_annotations() == []


def test_a_model_without_its_examples_stays_though_it_is_not_frozen(service, file):
    take(service, file, freeze=False)
    service.add_vectors(untagged(products(each=1)))
    service.settle()
    assert set(service.versions().values()) == {1}
    assert set(service.annotations("red/boot/0")) == {"colour:red", "type:boot", "footwear"}


def test_a_change_of_features_waits_for_a_frozen_tag(learned):
    learned.sql("select tagrel.freeze_tag('dog')")
    learned.configure(features="vectors:new")
    learned.sql("update tagrel.user_vectors set vector = trim_array(vector, 4)")
    learned.settle()
    assert "'dog'" in learned.value("select cause from tagrel.blockers")
    with pytest.raises(InputError, match="being changed"):
        take(learned, exported(learned))
    learned.sql("select tagrel.freeze_tag('dog', false)")
    learned.settle()
    assert learned.value("select features from tagrel.model_versions where tag = 'dog'") == "vectors:new"


def test_a_wrong_file_is_refused_and_changes_nothing(service, file):
    with pytest.raises(InputError, match="nothing is learned yet"):
        exported(service)
    service.sql("select tagrel.imply('footwear', 'type:boot')")
    middle = len(file) // 2
    wrong = [
        (b"", "not a file that"),
        (file[:middle], "cut short"),
        (file[:middle] + bytes([file[middle] ^ 1]) + file[middle + 1 :], "damaged"),
        (repacked(file, **{"models/6": None}), "has no models/6"),
        (repacked(file, **{"models/6": lambda model: model[:-1]}), "the model of '.*' is damaged"),
        (repacked(file, **{"models/0": lambda _: bytes(65 << 20)}), "limit of 64 MB"),
        (edited(file, lambda contents: contents.update(format=2, tags=0)), "upgrade tagrel"),
        (edited(file, lambda contents: contents["tags"][1].update(tag="a\0")), "tags.1.tag"),
        (edited(file, lambda contents: contents["tags"][1].update(contents["tags"][0])), "twice"),
        (edited(file, lambda contents: contents["features"].update(width=8)), "does not fit the features"),
        (edited(file, lambda contents: contents["features"].update(name="onnx:/a")), "model of your own"),
        (file, "cycle"),
    ]
    for content, cause in wrong:
        with pytest.raises(InputError, match=f"cannot import shop.zip: .*{cause}.*Nothing was changed"):
            take(service, content)
    assert service.sql("select (select count(*) from tagrel.feature_sets), count(*) from tagrel.tags") == [(0, 2)]
    service.add_vectors(subjects(["dog"], each=2))
    with pytest.raises(InputError, match="features of 32 numbers, and this collection's have 16"):
        take(service, file)
    service.configure(features="vectors:other")
    with pytest.raises(InputError, match=r"for the features vectors .*, and this collection has vectors:other"):
        take(service, file)


@pytest.mark.slow  # it compiles the scorer of lookup tables
def test_a_vocabulary_of_pictures_needs_the_same_model_and_brings_its_grid(new_service, tiny_features, file):
    def add(service, colour, number, tags):
        sql = "select tagrel.add_image(:key, content => :content, tags => cast(:tags as text[]))"
        service.sql(sql, key=f"{colour}{number}", content=colour_image(colour, number), tags=tags)

    with new_service(features=tiny_features) as trained, new_service(features=tiny_features) as empty:
        trained.configure(features=tiny_features, kernel="intersection")
        empty.configure()
        for number in range(30):
            colour = ("red", "green", "blue")[number % 3]
            add(trained, colour, number, [colour])
        trained.settle()
        with pytest.raises(InputError, match=r"are for the features vectors .*, and this collection has onnx:"):
            take(empty, file)
        content = exported(trained)
        take(empty, content)
        add(empty, "green", 99, [])
        empty.settle()
        assert empty.annotations("green99") == ["green"]
        empty.sql("update tagrel.feature_sets set grid = 'another'")
        with pytest.raises(InputError, match="has fitted another"):
            take(empty, content)


def test_imported_models_never_saw_a_judgment_here_and_outlast_its_taking_back(service, file):
    service.add_vectors(untagged(products(each=2)))
    service.sql(
        "insert into tagrel.judgments (image_key, tag, relevant, reviewer, judged_at) "
        "values ('red/hat/0', 'type:hat', true, 'Bob', now() - interval '1 day')"
    )
    take(service, file)
    service.settle()
    before = service.versions()
    assert service.value("select tagrel.take_back('Bob')") == 1
    service.settle()
    assert service.versions() == before
    assert "type:hat" in service.annotations("red/hat/0")


def test_a_parent_over_imported_tags_finds_its_children_until_it_is_undone(service, file):
    take(service, file)
    service.add_vectors(untagged(products(each=2)))
    service.sql("select tagrel.imply('colour:green', 'cool'), tagrel.imply('colour:blue', 'cool')")
    service.settle()
    found = "select image_key from tagrel.search(array[:tag])"
    children = {*service.column(found, tag="colour:green"), *service.column(found, tag="colour:blue")}
    assert set(service.column(found, tag="cool")) == children != set()
    assert service.stale_scores() == service.stale_annotations() == []
    service.sql("select tagrel.imply('colour:green', 'cool', false), tagrel.imply('colour:blue', 'cool', false)")
    service.settle()
    assert "cool" not in service.versions()
