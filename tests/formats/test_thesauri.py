import io
import json
import random

import openpyxl
import pytest
import rdflib

from tagrel_index.errors import InputError
from tagrel_index.formats.options import ReadOptions
from tagrel_index.formats.text import Source
from tagrel_index.formats.thesauri.parents import read_parents
from tagrel_index.formats.thesauri.reading import read_thesaurus
from tagrel_index.formats.thesauri.skos import skos_text
from tagrel_index.formats.thesauri.terms import Label, Term
from tagrel_index.pipeline.importing.term_tags import same_name, tags_of_terms

SKOS = "http://www.w3.org/2004/02/skos/core#"
RDF_XML = f"""<?xml version="1.0"?>
<!DOCTYPE rdf:RDF [<!ENTITY own "http://example.org/"> %s]>
<rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#" xmlns:skos="{SKOS}">
  <skos:Concept rdf:about="&own;1"><skos:prefLabel>%s</skos:prefLabel></skos:Concept>
</rdf:RDF>"""


def read(content, **options):
    data = content if isinstance(content, bytes) else content.encode()
    return read_thesaurus(Source("file", io.BytesIO(data)), ReadOptions(**options))


def outline(terms, language="en"):
    return {term.id: (term.label(language), sorted(term.broader)) for term in terms}


def workbook(rows):
    book, content = openpyxl.Workbook(), io.BytesIO()
    book.active.append(["Notes on the thesaurus"])
    sheet = book.create_sheet("Terms")
    for row in rows:
        sheet.append(row)
    book.save(content)
    return content.getvalue()


@pytest.mark.parametrize(
    "content",
    [
        'Term ID,Preferred Term,Broader ID\n1,vehicle,\n2,water,\n3,"boat, sailing",1|2\n',
        "Our terms\n\nid;label;parent\n3;boat, sailing;Vehicle\n3;boat, sailing;water\n1;vehicle;0\n2;water;2\n",
        'id,name,parent_id,parent\n1,vehicle,,\n2,water,NULL,\n3,"boat, sailing","1.0, 2.0",whatever\n',
        "ID\tTerm\tBT 1\tBT 2\n1\tvehicle\n2\twater\n3\tboat, sailing\t1\t2\n".encode("utf-16"),
        'Term No,Term,Parent No\n1,vehicle,\n2,water,\n3,"boat, sailing",1 2\n',
        '[{"id": 1, "label": "vehicle"}, {"id": 2, "label": "water"},'
        ' {"id": 3, "label": "boat, sailing", "broader": [1, 2]}]',
        workbook([["id", "label", "broader"], [1, "vehicle"], [2, "water"], [3, "boat, sailing", "1; 2"]]),
        f"""\ufeff# Our terms
        @prefix s: <{SKOS}> . @prefix xl: <http://www.w3.org/2008/05/skos-xl#> .
        <all> a s:ConceptScheme ; s:prefLabel "Our terms" .
        <1> a s:Concept ; s:prefLabel "Fahrzeug"@de, "vehicle"@en-GB ; s:narrower <3> ; s:broader <elsewhere> .
        <2> xl:prefLabel [ xl:literalForm "water" ] .
        <3> s:prefLabel "boat, sailing" ; s:altLabel "a yacht" ; s:broader <2> .
        <4> a s:Concept ; s:prefLabel "gone" ; <http://www.w3.org/2002/07/owl#deprecated> true .""",
    ],
    ids=["csv", "rows-and-labels", "pandas", "utf-16", "numbered", "json", "xlsx", "turtle"],
)
def test_a_thesaurus_reads_alike_in_every_form(content):
    assert outline(read(content)) == {"1": ("vehicle", []), "2": ("water", []), "3": ("boat, sailing", ["1", "2"])}


@pytest.mark.parametrize(
    "content",
    [
        "id,label (en),prefLabel@de,Use For (en)\n1,dog,Hund,hound|pooch\n",
        "id,English,German,altLabel_en\n1,dog,Hund,hound; pooch\n",
        "id,term,language,synonyms\n1,dog,en,hound|pooch\n1,Hund,de,\n",
    ],
)
def test_a_table_gives_variants_and_other_languages(content):
    [term] = read(content)
    assert set(term.labels) == {
        Label("dog", "en"),
        Label("Hund", "de"),
        Label("hound", "en", False),
        Label("pooch", "en", False),
    }
    assert [term.label(language) for language in ("en", "de", "fi")] == ["dog", "Hund", "dog"]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("id,label\n1,dog\n1,cat\n", "row 3: the id '1' is that of 'dog' already"),
        ("id,label\n1,\n", "row 2: the label is missing"),
        ("id,label\n,dog\n", "row 2: the id is missing"),
        ("id,label\n1,boat, sailing\n", "row 2: there are 3 cells"),
        ("id,label,broader\n1,figure,\n2,figure,\n3,nude,figure\n", "row 4: 2 terms are called 'figure'"),
        ("a,b\n1,2\n", "--column label=HEADER"),
        ("id,label\n", "lists no terms"),
        ("@prefix a: <b> . <c> a", "not readable as SKOS"),
    ],
)
def test_a_fault_is_named_with_its_place(content, cause):
    with pytest.raises(InputError, match=cause):
        read(content)


@pytest.mark.parametrize(
    ("cell", "another", "broader"),
    [
        ("1,200", "", ["1200"]),
        ("1\u00a0200", "", ["1200"]),
        ("1,200", "1, 12", ["1200"]),
        ("1,200", "1,12", ["1", "200"]),
        ("1,200", "1200", ["1", "200"]),
        ("12,200", "", ["12", "200"]),
        ("7,000", "1,12", ["7000"]),
    ],
)
def test_grouped_digits_are_one_id_unless_the_column_or_the_ids_show_a_list(cell, another, broader):
    terms = read(f"id;label;broader\n1;a\n12;b\n200;c\n1,200;d\n7000;e\n5;f;{cell}\n6;g;{another}\n")
    assert outline(terms)["5"] == ("f", broader)


def test_a_broader_term_of_two_words_is_not_two_terms():
    terms = outline(read("term,broader\nred,colour\nwine,drink\nmerlot,red wine\n"))
    assert terms["merlot"] == ("merlot", ["red wine"])


@pytest.mark.parametrize("syntax", ["turtle", "xml", "json-ld"])
def test_skos_that_was_written_is_read_back_the_same(syntax):
    terms = [
        Term("a b/ü%20", [Label('"boat" <&>'), Label("Boot", "de"), Label("ship", "en", False)], ["urn:x:1"]),
        Term("urn:x:1", [Label("vehicle")]),
    ]
    text = skos_text(terms, syntax)
    assert [(t.id, set(t.labels), t.broader) for t in read(text)] == [(t.id, set(t.labels), t.broader) for t in terms]


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_nothing_that_a_file_refers_to_is_opened(tmp_path):
    """Each file would give a term if its reference were followed."""
    (tmp_path / "label.txt").write_text("dog")
    (tmp_path / "context.json").write_text(json.dumps({"@context": {"label": f"{SKOS}prefLabel"}}))
    remote = (tmp_path / "context.json").as_uri()
    concept = {"@id": "http://example.org/1", "label": "dog"}
    for document in (
        {"@context": remote, **concept},
        {"@context": [{}, [remote]], **concept},
        {"@context": {"@version": 1.1, "@import": remote}, **concept},
        {"@graph": [{"@context": remote, **concept}]},
    ):
        assert len(rdflib.Graph().parse(data=json.dumps(document), format="json-ld")) == 1
        with pytest.raises(InputError, match="follows no address"):
            read(json.dumps(document))
    with pytest.raises(InputError, match="follows no address"):
        read(RDF_XML % (f'<!ENTITY outside SYSTEM "{(tmp_path / "label.txt").as_uri()}">', "&outside;"))
    assert outline(read(RDF_XML % ("", "dog"))) == {"http://example.org/1": ("dog", [])}


def test_terms_of_one_label_get_the_nearest_broader_term_that_differs():
    labels = dict(enumerate(["buildings", "rooms", "public", "public", "hospital", "Hospital", "rooms"]))
    broader = {2: [0], 3: [1], 4: [2], 5: [3], 6: [0]}
    tags = tags_of_terms(
        {str(key): label for key, label in labels.items()}, {str(k): list(map(str, v)) for k, v in broader.items()}
    )
    assert [tags[key] for key in "1456"] == ["rooms", "hospital (buildings)", "Hospital (rooms)", "rooms (buildings)"]


def test_no_two_terms_ever_share_a_tag():
    for seed in range(200):
        rng = random.Random(seed)
        labels = {str(n): rng.choice(["a", "A", "b", "a (b)", "a (2)", "x" * 160]) for n in range(8)}
        broader = {str(n): [str(rng.randrange(n))] for n in range(1, 8) if rng.random() < 0.7}
        tags = tags_of_terms(labels, broader)
        assert len(set(map(same_name, tags.values()))) == 8
        assert max(map(len, tags.values())) <= 160
        assert tags == tags_of_terms(dict(reversed(labels.items())), broader)


def test_a_table_of_parents_takes_the_flags_that_its_error_advises(tmp_path):
    (tmp_path / "parents.csv").write_text("Art;Gattung\nfalcon;bird\n")
    with pytest.raises(InputError, match="--column tag=HEADER --column parent=HEADER"):
        read_parents(str(tmp_path / "parents.csv"))
    [step] = read_parents(str(tmp_path / "parents.csv"), ReadOptions(columns={"tag": "Art", "parent": "Gattung"}))
    assert step[1:] == ("falcon", "bird")
