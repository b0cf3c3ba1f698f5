import io

import pytest

from tagrel_index.errors import InputError
from tagrel_index.formats.options import ReadOptions
from tagrel_index.formats.text import Source
from tagrel_index.formats.thesauri.reading import read_thesaurus
from tagrel_index.pipeline.importing.thesaurus import import_thesaurus
from tagrel_index.store.review import review_queues
from tagrel_index.store.vocabulary import proposed_aliases, terms
from tests.features import tiny_windows
from tests.pipeline.loading import load_rows
from tests.rules import Rules
from tests.service import subjects

API = "/api/v1"
THESAURUS = "1,animal,\n2,dog,1,hound\n3,cat,1\n4,outdoors,\n5,boat,4\n6,tree,4\n"


def load(service, rows, **flags):
    source = Source("terms.csv", io.BytesIO(f"id,label,broader,variants\n{rows}".encode()))
    with service.engine.begin() as db:
        return import_thesaurus(db, read_thesaurus(source, ReadOptions()), ReadOptions(), **flags)


def found(service, word):
    return set(service.column("select image_key from tagrel.search(array[:word], max_rows => null)", word=word))


def queued(service, name, tag=None):
    with service.engine.connect() as db:
        return {card.tag for card in review_queues.queue(db, name, tag, 500)}


def check(service):
    service.settle()
    assert service.sql("table tagrel.failures") == []
    assert service.stale_annotations() == []
    Rules(service).check_feed(service)


@pytest.fixture(scope="module")
def _template(new_service, _learned_template):
    with new_service(template=_learned_template) as made:
        load(made, THESAURUS)
        made.settle()
        return made.engine.url.database


@pytest.fixture
def museum(new_service, _template):
    """The collection of `learned`, with THESAURUS."""
    with new_service(template=_template) as made:
        yield made


def test_terms_of_one_label_stay_apart(service):
    service.add_vectors({"a": ([1, 0], ["figure"]), "b": ([0, 1], [])})
    report = load(service, "1,adults,\n2,nudes,\n3,figure,1\n4,figure,2\n5,dog - non-specific,,cur\n6,mutt,,cur|tyke\n")
    assert (report.new, report.sharing_a_label, report.unplaced) == (6, 2, ["figure"])
    with service.engine.connect() as db:
        assert terms.tags_of_ids(db, ["3", "9"]) == {"3": "figure (adults)"}
        assert terms.tags_of_labels(db, ["Figure", "tyke", "cur", "new"]) == {
            "Figure": ["figure (adults)", "figure (nudes)"],
            "tyke": ["mutt"],
            "cur": ["dog - non-specific", "mutt"],
            "new": [],
        }
    service.sql("insert into tagrel.user_tags values ('b', 'figure (adults)')")
    service.settle()
    assert (found(service, "adults"), found(service, "nudes"), found(service, "figure")) == ({"b"}, set(), {"a"})
    assert service.sql("select term_id, tag, broader from tagrel.terms where label = 'figure' order by 1") == [
        ("3", "figure (adults)", ["adults"]),
        ("4", "figure (nudes)", ["nudes"]),
        (None, "figure", []),
    ]
    assert "Did you mean 'dog - non-specific'?" in service.client().get(f"{API}/search?tag=dog").json()["detail"]


def test_no_merging_of_two_terms_is_proposed(service):
    service.add_vectors({"a": ([1, 0], ["glass", "glasses", "boat"]), "b": ([0, 1], ["glass", "boat", "boats"])})
    load(service, "1,boat,\n2,glass,\n3,arm,\n")
    service.settle()
    for new_term, expected in ("3,arm,\n", ["boats", "glasses"]), ("4,glasses,\n", ["boats"]):
        load(service, new_term)
        with service.engine.connect() as db:
            assert [pair.alias for pair in proposed_aliases.listed(db)] == expected


def test_an_update_renames_and_moves_terms_with_all_that_is_known_of_them(museum):
    museum.sql("insert into tagrel.judgments values ('dog/1', 'dog', false), ('boat/29', 'cat', true)")
    museum.sql("select tagrel.imply('tree', 'rare')")
    museum.settle()
    state = "select term_id, t.id, array(select id from tagrel.judgments j where j.name = t.name) from tagrel.tags t"
    state += " where term_id is not null order by 1"
    before, dogs, cats = museum.sql(state), found(museum, "dog"), found(museum, "cat")

    # Two terms exchange their labels, one takes the name of a plain tag, and one moves.
    update = "1,animal,\n2,cat,1,hound\n3,dog,1\n4,outdoors,\n5,Canon,4\n6,tree,1\n"
    report = load(museum, update)
    assert (report.new, report.renamed, report.moved) == (0, 3, 1)
    for _ in "at once", "once the workers are done":
        assert museum.sql(state) == before
        assert (found(museum, "cat"), found(museum, "hound"), found(museum, "dog")) == (dogs, dogs, cats)
        assert museum.value("select tagrel.spelling('boat')") == "Canon"
        museum.settle()
    check(museum)
    assert museum.value("select implies from tagrel.tag_status where tag = 'tree'") == ["animal", "rare"]

    versions = museum.versions()
    assert load(museum, update)[1:4] == (0, 0, 0)
    museum.settle()
    assert museum.versions() == versions

    # A variant becomes the label, a second term of one label arrives, and two terms leave.
    load(museum, "1,animal,\n2,hound,1\n3,dog,1\n4,outdoors,\n7,dog,4\n", prune=True)
    check(museum)
    assert (found(museum, "hound"), found(museum, "dog (animal)"), found(museum, "dog")) == (dogs, cats, set())
    assert museum.sql("select term_id, broader from tagrel.terms where tag = 'tree'") == [(None, ["rare"])]


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        ("1,animal,2\n", "row 2: the term is broader than itself"),
        ("7,bird,9\n", "row 2: no term has the id or label '9'"),
        ("".join(f"{n},place {n},\n" for n in range(1, 7)), "would rename 6 terms"),
    ],
)
def test_a_refused_update_changes_nothing(museum, rows, cause):
    before = museum.sql("table tagrel.terms")
    with pytest.raises(InputError, match=cause):
        load(museum, rows)
    assert museum.sql("table tagrel.terms") == before


def test_the_narrowest_term_is_offered_and_its_heading_is_still_found(museum):
    check(museum)
    assert museum.annotations("dog/25") == museum.annotations("dog/3") == ["dog"]
    assert found(museum, "animal") >= {"dog/25", "cat/25"}
    assert queued(museum, "missing") == {"dog", "cat", "boat", "tree"}
    assert queued(museum, "missing", "animal") == {"animal"}
    museum.sql("select tagrel.start_audit(0.8)")
    assert set(museum.column("select tag from tagrel._audit_pairs")) == {"dog", "cat", "boat", "tree"}

    answers = "('dog/25', 'dog', false), ('dog/26', 'dog', true), ('dog/27', 'animal', true)"
    museum.sql(f"insert into tagrel.judgments values {answers}")
    check(museum)
    assert [museum.annotations(f"dog/{n}") for n in (25, 26, 27)] == [["animal"], ["dog"], ["animal", "dog"]]
    with museum.engine.begin() as db:
        assert terms.restrict_headings(db, True) == 2
    assert [museum.annotations(f"dog/{n}") for n in (25, 26, 27)] == [[], ["dog"], ["animal", "dog"]]


def test_a_branch_is_restricted_in_one_step_and_comes_back(museum):
    client, before, dogs = museum.client(), museum.results(), found(museum, "dog")
    museum.sql("select tagrel.start_audit(0.8)")
    assert client.post(f"{API}/tags/restrict", json={"tag": "animal", "restriction": "search_only"}).json()["tags"] == 3
    for _ in "at once", "once the workers are done":
        for view in "annotations", "audit_queue":
            assert set(museum.column(f"select tag from tagrel.{view}")) == {"boat", "tree"}
        assert queued(museum, "missing") == {"boat", "tree"}
        assert found(museum, "dog") == dogs
        museum.settle()
    check(museum)
    refusal = client.post(f"{API}/tags/restrict", json={"tag": "dog", "restriction": None}).json()["detail"]
    assert "with the whole branch of 'animal'" in refusal
    assert "the whole branch of" in client.get("/tag?name=dog").text

    museum.sql("select tagrel.restrict_tag('animal', 'off')")
    assert found(museum, "dog") == {f"dog/{n}" for n in range(20)} | {"boat/25"}
    check(museum)
    assert museum.sql("select 1 from tagrel.image_tags where source = 'model' and tag in ('dog', 'animal')") == []

    museum.sql("select tagrel.restrict_tag('animal', null)")
    check(museum)
    assert museum.results() == before

    museum.sql("select tagrel.restrict_tag('animal', 'off')")
    load(museum, "6,tree,1\n")
    assert museum.value("select restriction from tagrel.terms where tag = 'tree'") == "off"


def test_a_restriction_outlasts_a_forgotten_heading_and_a_merging_rename(service):
    load(service, "1,people,\n2,ethnicity,1\n3,black,2\n4,age,1\n5,faith,\n")
    service.sql("select tagrel.restrict_tag('ethnicity', 'off'), tagrel.restrict_tag(tagrel.add_tag('creed'), 'off')")
    assert service.value("select tagrel.forget_tag('ethnicity')") is True  # or the next import would bring it back
    load(service, "5,creed,\n")
    restrictions = dict(service.sql("select tag, restriction from tagrel.terms"))
    assert restrictions == {"people": None, "black": "off", "age": None, "creed": "off"}


def test_a_box_that_was_imported_before_a_rename_overrules_no_later_answer(service):
    service.sql("insert into tagrel.images (key) values ('a')")
    load(service, "1,hound,\n")
    boxes = 'image,tag,relevant,reviewer,box\na,{},1,Ann,"0,0,0.5,0.5"\n'
    assert load_rows(service, "judgments", boxes.format("hound")).added == 1
    service.sql("insert into tagrel.judgments values ('a', 'hound', false)")
    load(service, "1,dog,\n")
    assert load_rows(service, "judgments", boxes.format("dog")).added == 0


def test_the_thesaurus_goes_out_as_skos_and_into_another_collection(museum, service, tmp_path):
    museum.sql("select tagrel.alias_tag('kitty', 'cat')")
    (tmp_path / "terms.ttl").write_text(museum.client().get(f"{API}/terms/export").text)
    assert "8 new" in service.run("import", "thesaurus", tmp_path / "terms.ttl").stderr
    listed = "select coalesce(term_id, tag), tag, broader, variants from tagrel.terms order by 1"
    assert service.sql(listed) == museum.sql(listed)
    client = service.client()
    assert client.post(f"{API}/terms/import", files={"file": b"id,label,bt\n3,puss,1"}).json()["renamed"] == 1
    assert [row["tag"] for row in client.get(f"{API}/terms?under=animal").json()["results"]] == [
        "animal",
        "dog",
        "puss",
    ]


def test_a_vocabulary_file_takes_the_terms_and_restrictions_along(museum, service):
    museum.sql("select tagrel.restrict_tag('cat', 'search_only'), tagrel.restrict_tag('outdoors', 'off')")
    museum.settle()
    file = museum.client().post(f"{API}/models/export").content
    assert service.client().post(f"{API}/models/import", files={"file": file}).status_code == 202
    listed = "select * from tagrel.terms where term_id is not null order by 1"
    assert service.sql(listed) == museum.sql(listed)
    service.add_vectors(subjects(each=1, tagged=0))
    service.settle()
    assert service.sql("select image_key, tag from tagrel.annotations order by 1") == [
        ("cat/0", "animal"),
        ("dog/0", "dog"),
    ]


def test_rare_and_unused_terms_are_learned_and_titles_do_not_mislead(new_service, monkeypatch):
    """Simulated: each of 40 terms is a colour's name with a number, and is on one picture."""
    with new_service(features=tiny_windows.install(monkeypatch)) as service:
        service.configure()
        labels = [f"{colour} {number}" for number in range(10) for colour in tiny_windows.THINGS]
        rows = "".join(f"{label},{label},things\n" for label in [*labels, "red unused", "yellow study"])
        load(service, f"things,things,\n{rows}")
        add = "select tagrel.add_image(:key, content => :content, tags => array[:key])"
        for seed, label in enumerate(labels):
            service.sql(add, key=label, content=tiny_windows.scene(label.split()[0], seed)[0])
        service.sql("insert into tagrel.captions select key, 'A yellow study' from tagrel.images")
        check(service)
        status = dict(service.sql("select tag, state from tagrel.tag_status"))
        assert (status["red 3"], status["red unused"], status["yellow study"]) == ("ready", "name_only", "name_only")
        assert service.value("select phrase from tagrel._training_inputs where name = 'red 3'") == "things \u203a red 3"
        assert service.sql("select from tagrel.image_tags where tag = 'yellow study' and shown") == []
        assert found(service, "red 3") == {"red 3"}
        assert queued(service, "uncertain") <= {"red unused", "yellow study"}


def test_a_tag_is_found_as_people_type_it(service):
    tags = ["crème brûlée", "long_hair", "año", "ano", "❤\ufe0f", "❤", "pâte", "pâté", "Łódź"]
    service.add_vectors({f"{n}.jpg": ([1, n], [tag]) for n, tag in enumerate(tags)})
    service.settle()
    expected = {
        "creme brulee": [0],
        "long hair": [1],
        "Long-Hair": [1],
        "ano": [3],
        "-ano": [],
        "long -hair": [],
        "❤": [4, 5],
        "pate": [],
        "lodz": [8],
    }
    assert {word: found(service, word) for word in expected} == {
        word: {f"{n}.jpg" for n in numbers} for word, numbers in expected.items()
    }
    client = service.client()
    assert "Did you mean 'pâte' or 'pâté'?" in client.get(f"{API}/search?tag=pate").json()["detail"]
    assert [row["tag"] for row in client.get(f"{API}/tags?containing=brul").json()["results"]] == ["crème brûlée"]
    page = client.get("/?tag=creme+brulee").text
    assert "crème brûlée" in page
    assert "No tag or file has the name" not in page


def test_a_term_is_never_proposed_as_an_alias(service):
    load(service, "1,trees,\n2,tree,1\n3,boats,\n")
    service.add_vectors(subjects(("tree", "boat"), each=3))
    service.settle()
    proposed = service.client().get(f"{API}/proposals").json()["aliases"]
    assert [(row["alias"], row["tag"]) for row in proposed] == [("boat", "boats")]
