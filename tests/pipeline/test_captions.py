"""Captions as evidence, and words by the collection's language. The vectors and texts are simulated."""

import numpy as np
import pytest

from tagrel_index.features.extractors.user_model import UserModel
from tests.pipeline.test_survey import survey_only
from tests.service import COLOURS, colour_image, products, simulated_product, subjects

CAPTIONED = "select tag, captioned from tagrel.tag_status where captioned > 0"


def add_captions(service, texts):
    service.sql(
        "insert into tagrel.captions select * from unnest(:keys, :texts)", keys=list(texts), texts=list(texts.values())
    )


@pytest.fixture(scope="module")
def _titled_template(new_service):
    with new_service() as made:
        made.add_vectors(images := products(each=10, tagged=7))
        add_captions(made, {key: "Acme {} {}s".format(*key.split("/")).title() for key in images})
        made.settle()
        return made.engine.url.database


@pytest.fixture
def titled(new_service, _titled_template):
    """Ten products of each colour and type, with titles such as "Acme Red Hats"."""
    with new_service(template=_titled_template) as made:
        yield made


def test_titles_feed_the_values_and_new_words_are_only_proposed(titled, client_of):
    values = ["colour:red", "colour:green", "colour:blue", "type:hat", "type:boot", "type:sandal"]
    assert dict(titled.sql("select tag, captioned from tagrel.tag_status")) == dict.fromkeys(values, 30)
    client = client_of(titled)
    assert client.get("/api/v1/proposals").json()["tags"] == [{"tag": "acme", "images": 90}]
    assert "<b>acme</b>" in client.get("/proposals").text

    titled.sql("select tagrel.add_tag('Acme')")
    assert titled.sql("table tagrel.proposed_tags") == []
    survey_only(titled)
    assert dict(titled.sql(CAPTIONED))["Acme"] == 90


def test_an_image_follows_its_own_title(titled, client_of):
    rng = np.random.default_rng(1)
    between = simulated_product("red", "hat", rng) + simulated_product("blue", "hat", rng)
    titled.add_vectors({"new": (between / 2, [])})
    titled.settle()
    chances = "select tag, probability from tagrel.relevance where image_key = 'new'"
    untitled = dict(titled.sql(chances))
    runner_up = min("red", "blue", key=lambda colour: untitled.get(f"colour:{colour}", 0))

    posted = client_of(titled).post("/api/v1/captions", json={"image": "new", "text": f"A {runner_up} hat"})
    assert posted.status_code == 201
    titled.settle()
    assert set(titled.annotations("new")) == {f"colour:{runner_up}", "type:hat"}
    assert titled.stale_scores() == []

    titled.sql("delete from tagrel.captions where image_key = 'new'")
    titled.settle()
    assert dict(titled.sql(chances)) == untitled


def test_a_longer_tag_takes_its_texts_from_a_shorter_one(service):
    service.add_vectors(subjects(["shirt"], each=3, tagged=1))
    add_captions(service, {"shirt/1": "a polo shirt", "shirt/2": "two shirts"})
    service.sql("insert into tagrel.clicks values ('shirt/1', 'polo shirts', 1)")
    counts = "select tag, captioned, clicked from tagrel.tag_status order by 1"
    survey_only(service)
    assert service.sql(counts) == [("shirt", 2, 1)]
    service.sql("select tagrel.add_tag('polo shirt')")
    survey_only(service)
    assert service.sql(counts) == [("polo shirt", 1, 1), ("shirt", 1, 0)]

    service.sql("delete from tagrel.images where key = 'shirt/2'")
    survey_only(service)
    assert service.sql(CAPTIONED) == [("polo shirt", 1)]
    assert service.value("select count(*) from tagrel.caption_words") == 1


def test_a_collection_without_tags_learns_its_words_and_follows_its_language(service):
    service.add_vectors(images := subjects(["perro"], each=6, tagged=0))
    add_captions(service, dict.fromkeys(images, "la flor") | {"perro/5": "flores"})
    service.sql("insert into tagrel.clicks select key, 'de mi país', 1 from tagrel.images where key <> 'perro/5'")
    service.sql("insert into tagrel.clicks values ('perro/5', 'países', 1)")
    examples = "select tag, examples from tagrel.tag_status where examples > 0"
    survey_only(service)
    assert dict(service.sql(examples)) == dict.fromkeys(["la", "flor", "de", "mi", "país"], 5)
    service.configure(language="es")
    survey_only(service)
    assert dict(service.sql(examples)) == {"flor": 6, "país": 6}


def test_an_alias_is_accepted_or_refused_with_one_call(service, client_of):
    images = subjects(["dog"], each=4, tagged=2)
    images["dog/2"][1].append("Hund")
    images["dog/3"][1].append("dogs")
    service.add_vectors(images)
    survey_only(service)
    client = client_of(service)
    first, second = client.get("/api/v1/proposals").json()["aliases"]
    assert (first["alias"], second["alias"], first["tag"], second["tag"]) == ("Hund", "dogs", "dog", "dog")
    assert client.get("/proposals").text.count(">Merge<") == 2
    assert client.post("/api/v1/tags/alias", json={"alias": "Hund", "tag": "dog"}).status_code == 204
    assert client.delete("/api/v1/proposals/aliases", params={"alias": "DOGS", "tag": "dog"}).status_code == 204
    assert client.get("/api/v1/proposals").json()["aliases"] == []


def test_a_new_language_has_the_names_read_in_its_own_phrases(colour_service, monkeypatch):
    asked = []

    def embed_names(self, texts):
        asked.extend(texts)
        return np.eye(self.width, dtype=np.float32)[[len(text) for text in texts]]

    monkeypatch.setattr(UserModel, "has_names", True)
    monkeypatch.setattr(UserModel, "embed_names", embed_names)
    colour_service.configure(starter_vocabulary=False)
    for colour in COLOURS:
        colour_service.sql("select tagrel.add_image(:key, content => :png)", key=colour, png=colour_image(colour))
    colour_service.sql("select tagrel.add_tag('See')")
    colour_service.settle()
    assert "a photo with see in it" in asked
    assert "ein foto mit see" not in asked

    colour_service.configure(language="de")
    colour_service.settle()
    assert asked.count("ein foto mit see") == 1
    assert colour_service.versions() == {"See": 2}
    colour_service.sql("select tagrel.retrain()")
    colour_service.settle()
    assert asked.count("ein foto mit see") == 1


def test_a_turkish_tag_is_found_whichever_of_the_two_has_the_capital_i(service):
    service.configure(language="tr")
    images = subjects(each=2)
    (first, (_, tags)), (second, _) = list(images.items())[:2]
    tags += ["Irmak", "İnek", "ışık"]
    service.add_vectors(images)
    add_captions(service, {first: "ırmakta inekler", second: "IRMAK VE IŞIK"})
    survey_only(service)
    assert dict(service.sql(CAPTIONED)) == {"Irmak": 2, "İnek": 1, "ışık": 1}
