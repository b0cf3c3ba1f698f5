"""A sheet, and the next month's. The images are simulated."""

import csv
import io

import pytest
from PIL import Image

from tagrel_index.errors import InputError
from tests.catalogue.conftest import JUDGE, exported
from tests.pipeline.loading import load, load_catalogue, load_rows, load_thesaurus
from tests.pipeline.test_survey import survey_only
from tests.service import colour_image, products

HEADER = ["Object No", "Files", "Title", "Subjects"]
THESAURUS = "id,label,broader\n1,people,\n2,art,\n3,figure,1\n4,figure,2\n5,boat,\n"


def tags(service):
    return set(service.sql("select image_key, tag from tagrel.user_tags"))


def given(service):
    items = service.sql("select key, item from tagrel.images where item is not null")
    return tags(service), sorted(service.sql("table tagrel.captions")), dict(items)


@pytest.fixture
def images(service):
    service.sql("insert into tagrel.images (key) select 'p/' || unnest('{a,b,c,d}'::text[]) || '.jpg'")
    return service


def test_the_next_sheet_applies_what_changed_and_leaves_what_came_from_elsewhere(images):
    images.sql("insert into tagrel.user_tags values ('p/a.jpg', 'sea'), ('p/c.jpg', 'mine')")
    images.sql("insert into tagrel.captions values ('p/c.jpg', 'Quay')")
    images.sql("update tagrel.images set item = 'own' where key = 'p/d.jpg'")
    at_first = given(images)
    january = [
        HEADER,
        ["1", "a.jpg|b.jpg", "Harbour", "boat|sea|gull"],
        ["2", "c.jpg", "Quay", "rope"],
        ["3", "d.jpg", "", "net"],
    ]
    report = load_catalogue(images, january)
    assert (+report.items, +report.given) == ({"new": 3}, {"terms added": 7, "titles added": 2})
    assert given(images)[2] == {"p/a.jpg": "1", "p/b.jpg": "1", "p/c.jpg": "2", "p/d.jpg": "own"}

    images.sql("delete from tagrel.jobs")
    report = load_catalogue(images, [[row[3], *row[:3]] for row in january[:1] + january[:0:-1]])
    assert (+report.items, +report.given, images.sql("table tagrel.jobs")) == ({"unchanged": 3}, {}, [])

    load_rows(images, "tags", "image,tag\nb.jpg,gull\n")
    images.sql(
        "delete from tagrel.user_tags where (image_key, tag) = ('p/a.jpg', 'boat'); select tagrel.add_tag('net')"
    )
    images.sql("select tagrel.forget_tag('net'); insert into tagrel.judgments values ('p/c.jpg', 'rope', true)")
    report = load_catalogue(images, [HEADER, ["1", "a.jpg|b.jpg", "Port", "boat|mast"], january[3]])
    assert +report.items == {"changed": 1, "unchanged": 1, "removed": 1}
    assert given(images) == (
        at_first[0] | {("p/a.jpg", "mast"), ("p/b.jpg", "mast"), ("p/b.jpg", "boat"), ("p/b.jpg", "gull")},
        [("p/a.jpg", "Port"), ("p/b.jpg", "Port"), ("p/c.jpg", "Quay")],
        {"p/a.jpg": "1", "p/b.jpg": "1", "p/d.jpg": "own"},
    )
    load_catalogue(images, [HEADER])
    assert given(images) == (at_first[0] | {("p/b.jpg", "gull")}, *at_first[1:])
    assert images.value("select count(*) from tagrel.judgments") == 1


@pytest.mark.parametrize("first_to_drop", ["sheet", "table"])
def test_what_the_sheet_and_an_attached_table_both_give_stays_until_both_drop_it(service, first_to_drop):
    service.sql("create table works (id text, path text, tags text, title text); insert into works values ('a.jpg')")
    service.sql("select tagrel.attach('works', 'id', 'path', tags_column => 'tags', title_column => 'title')")
    load_catalogue(service, [HEADER, ["1", "a.jpg", "Harbour", "boat"]])
    service.sql("update works set tags = 'boat', title = 'Harbour'")
    droppings = {
        "sheet": lambda: load_catalogue(service, [HEADER, ["1", "a.jpg", "", ""]]),
        "table": lambda: service.sql("update works set tags = null, title = null"),
    }
    droppings.pop(first_to_drop)()
    assert given(service)[:2] == ({("a.jpg", "boat")}, [("a.jpg", "Harbour")])
    droppings.popitem()[1]()
    assert given(service)[:2] == (set(), [])


def test_a_forgotten_term_stays_blocked_while_rows_that_have_it_wait_for_their_images(service):
    load_catalogue(service, [HEADER, ["1", "later.jpg", "", "Anna Berg"]])
    assert service.value("select tagrel.forget_tag(tagrel.add_tag('anna berg'))") is True


def test_chosen_columns_are_remembered_and_a_lost_one_is_refused(images):
    sheet = [["Nr", "Scan", "Was", "Wo", "Keywords"], ["1", "a", "boat/sea", "Kiel", "internal"]]
    load_catalogue(images, sheet, columns={"image": "Scan", "terms": "Was,Wo"}, list_separator="/")
    sheet[1][2] = "boat/gull"
    load_catalogue(images, sheet)
    assert tags(images) == {("p/a.jpg", "boat"), ("p/a.jpg", "gull"), ("p/a.jpg", "Kiel")}
    with pytest.raises(InputError, match="the last sheet had the column 'Was'"):
        load_catalogue(images, [["Nr", "Scan", "Motiv", "Ort", "Keywords"], sheet[1]])


def test_a_sheet_that_would_do_harm_changes_nothing(images):
    sheet = [HEADER, ["1", "a.jpg", "Harbour", "boat"], *([f"x{n}", "", "", ""] for n in range(30))]
    load_catalogue(images, sheet)
    before = given(images)
    with pytest.raises(InputError, match="lacks 31 of the catalogue's 31 items"):
        load_catalogue(images, [HEADER, ["2", "b.jpg", "", "sea"]])
    sheet[1][3] = "b" * 200
    with pytest.raises(InputError, match=r"row 2: the tag .* has 200 characters"):
        load_catalogue(images, sheet)
    load_catalogue(images, sheet, on_bad_row=(skipped := []).append)
    assert (given(images), len(skipped), exported(images)[1][:4]) == (before, 1, sheet[1])

    images.sql("insert into tagrel.images (key) values ('q/b.jpg')")
    with pytest.raises(InputError, match=r"row 2: 'b.jpg' fits several images \(p/b.jpg, q/b.jpg\)"):
        load_catalogue(images, [HEADER, ["2", "b.jpg", "", "sea"]], yes=True)
    load_catalogue(images, [HEADER, ["2", "b.jpg", "", "sea"]], yes=True, folder="q")
    assert tags(images) == {("q/b.jpg", "sea")}


def test_images_may_come_later_move_and_go(service, tmp_path):
    sheet = [["Accession Number", "Subjects"], ["T1", "boat"], ["T2", "sea"]]  # the files are named after the ids
    assert load_catalogue(service, sheet).waiting.total == 2
    (folder := tmp_path / "scans").mkdir()
    (folder / "T1.png").write_bytes(colour_image("red"))
    (folder / "T1.txt").write_text("boat, gull")
    load(service, folder)
    (folder / "T1.txt").write_text("gull")  # the sheet still has it
    load(service, folder)
    assert tags(service) == {("scans/T1.png", "boat"), ("scans/T1.png", "gull")}

    service.sql("update tagrel.images set key = 'scans/renamed.png'")
    sheet[1][1] = "mast|gull"
    assert load_catalogue(service, sheet).waiting.total == 1
    sheet[1][1] = "mast"  # the file still has the other
    load_catalogue(service, sheet)
    assert tags(service) == {("scans/renamed.png", "mast"), ("scans/renamed.png", "gull")}

    service.sql("delete from tagrel.images")
    assert service.sql("select from tagrel.catalogue_links union all select from tagrel.catalogue_given") == []
    assert [row[:2] for row in exported(service)] == sheet


@pytest.mark.parametrize("thesaurus_first", [True, False])
def test_ids_keep_terms_of_one_name_apart_through_a_renaming(images, thesaurus_first):
    sheet = [
        ["id", "image", "Subject Terms", "Subject IDs"],
        ["1", "a.jpg", "figure|boat", "3|5"],
        ["2", "b.jpg", "figure|kite", "4"],
        ["3", "c.jpg", "figure", ""],
        ["4", "d.jpg", "5", "99"],
    ]
    if not thesaurus_first:
        load_catalogue(images, sheet)
    load_thesaurus(images, THESAURUS)
    if thesaurus_first:
        resolved = load_catalogue(images, sheet).resolved
        assert resolved[1:] == (["99"], ["kite"], {"figure": ["figure (art)", "figure (people)"]}, [])
    terms = (
        "select right(image_key, 5), coalesce(term_id, tag) from tagrel.user_tags left join tagrel.terms using (tag)"
    )
    expected = {("a.jpg", "3"), ("a.jpg", "5"), ("b.jpg", "4"), ("b.jpg", "kite"), ("c.jpg", "figure"), ("d.jpg", "5")}
    assert set(images.sql(terms)) == expected

    images.sql(JUDGE, row=("p/c.jpg", "figure (art)", True, "Ann"))
    assert exported(images)[3][4:] == ["figure", "4", "Ann", "Ann"]
    load_thesaurus(images, THESAURUS.replace("boat", "ship"))
    assert set(images.sql(terms)) == expected
    assert not +load_catalogue(images, sheet).given
    load_catalogue(images, sheet[:1])
    assert tags(images) == set()


@pytest.mark.parametrize("thesaurus_first", [True, False])
def test_a_label_that_names_another_term_than_the_id_counts_too(images, thesaurus_first):
    sheet = [
        ["id", "image", "Subject Terms", "Subject IDs"],
        ["1", "a.jpg", "art", "5"],
        ["2", "b.jpg", "Boot", "5"],
        ["3", "c.jpg", "boat|figure", "3|5"],
    ]
    if not thesaurus_first:
        load_catalogue(images, sheet)
    load_thesaurus(images, THESAURUS)
    if thesaurus_first:
        assert load_catalogue(images, sheet).resolved.at_odds == ["1", "2"]
    terms = "select right(image_key, 5), term_id from tagrel.user_tags left join tagrel.terms using (tag)"
    expected = {("a.jpg", "2"), ("a.jpg", "5"), ("b.jpg", "5"), ("c.jpg", "3"), ("c.jpg", "5")}
    assert set(images.sql(terms)) == expected
    load_thesaurus(images, THESAURUS.replace("boat", "ship") + "6,boat,\n")  # the sheet knew nothing of this boat
    assert set(images.sql(terms)) == expected


def test_a_label_beside_its_id_is_not_taken_for_the_heading_of_that_name(images):
    load_thesaurus(images, THESAURUS + "6,art,1\n")
    sheet = [["id", "image", "Terms", "Term IDs"], ["1", "a.jpg", "art", "6"], ["2", "b.jpg", "art|boat", "6"]]
    resolved = load_catalogue(images, sheet).resolved
    assert (resolved.tags, resolved.at_odds) == ({"1": ["art (people)"], "2": ["art (people)", "boat"]}, [])


def test_ids_that_pandas_wrote_as_fractions_are_whole_numbers(service):
    service.sql("insert into tagrel.images (key) values ('p/78.jpg'), ('79'), ('80'), ('80.0')")
    load_thesaurus(service, "id,label,broader\n1.0,vehicle,\n5.0,boat,1.0\n")
    assert load_thesaurus(service, "id,label,broader\n1,vehicle,\n5,boat,1\n1.0,code,\n")[1:5] == (1, 0, 0, 0)
    load_catalogue(service, [["id", "Subject IDs"], ["78.0", "5.0"], ["79.0", "1.0"]])
    load_rows(service, "tags", "image,tag\n79.0,sea\n80.0,own\n")
    assert tags(service) == {("p/78.jpg", "boat"), ("79", "code"), ("79", "sea"), ("80.0", "own")}
    assert given(service)[2] == {"p/78.jpg": "78", "79": "79"}
    assert exported(service)[1][:2] == ["78.0", "5.0"]
    assert +load_catalogue(service, [["id", "Subject IDs"], ["78", "5"], ["78.0", "5"]]).items == {
        "changed": 1,
        "new": 1,
        "removed": 1,
    }


def test_grouped_digits_are_one_id_unless_the_sheet_or_the_thesaurus_shows_a_list(images):
    def meant(*rows, **options):
        images.sql("delete from tagrel.catalogue_sheet")  # so that the last sheet's separator is forgotten
        sheet = [["id", "Terms", "Term IDs"], *([item, *row] for item, row in zip("abc", rows, strict=False))]
        resolved = load_catalogue(images, sheet, **options).resolved
        return [" ".join(own) for own in resolved.tags.values()] + resolved.unknown_ids

    assert meant(["", "1,200"], ["", "12,200"]) == ["", "", "1,200", "12,200"]
    load_thesaurus(images, "id,label\n1,art\n12,boat\n200,cat\n1200,dog\n")
    assert tags(images) == {("p/a.jpg", "dog"), ("p/b.jpg", "boat"), ("p/b.jpg", "cat")}
    assert meant(["", "1,200"], ["", "12,200"], ["", "1,300"]) == ["dog", "boat cat", "", "1,300"]
    assert meant(["", "1,200"], ["", "1, 12"], ["", "12,200"]) == ["dog", "art boat", "boat cat"]
    assert meant(["", "1,200|1"], ["", "12,200"]) == ["dog art", "", "12200"]
    assert meant(["dog", "1,200"], ["Boats, Wooden", "12"]) == ["dog", "boat"]
    assert meant(["art,cat", "1,200"]) == meant(["", "1,200"], list_separator=",") == ["art cat"]
    assert meant(["", "1,200"], ["", "1,12"])[0] == meant(["", "1,200"], ["", "1200"])[0] == "art cat"


def test_a_whole_number_meets_a_condition_with_or_without_its_empty_fraction(images):
    load_catalogue(images, [["id", "Date"], ["a", "1830"], ["b", "1830.0"], ["c", "1830.10"], ["d", "1830,00"]])
    expected = {"=1830": "abd", "=1830.0": "abd", "!=1830": "c", "=1830.1": "", "~1830.0": "b"}
    for condition, items in expected.items():
        found = images.column("select tagrel.catalogue_images(:matching) order by 1", matching=[f"Date{condition}"])
        assert found == [f"p/{item}.jpg" for item in items]


def test_a_colon_in_a_terms_label_makes_no_field(service):
    service.add_vectors(
        {key: (vector, [tag.replace(":", ": ") for tag in own]) for key, (vector, own) in products().items()}
    )
    load_thesaurus(service, "id,label\n1,colour: red\n2,colour: green\n3,colour: blue\n")
    survey_only(service)
    assert service.column("select field from tagrel.field_status") == ["type"]


def test_a_shops_export_is_a_catalogue(images):
    text = (
        "Handle,Title,Vendor,Tags,Variant Price,Image Src\n"
        'mug,Mug,Kiln,"clay, blue",12.00,https://cdn.example/files/a.jpg?v=1\n'
        "mug,,,,14.00,https://cdn.example/files/b.jpg?v=1\n"
        "tray,Tray,Mill,wood,30.00,c.jpg\n"
    )
    load_catalogue(images, rows := list(csv.reader(io.StringIO(text))))
    assert tags(images) == {(f"p/{name}.jpg", tag) for name in "ab" for tag in ("clay", "blue")} | {("p/c.jpg", "wood")}
    found = images.column("select tagrel.catalogue_images('{Vendor=Kiln,Variant Price>13}') order by 1")
    assert found == ["p/a.jpg", "p/b.jpg"]
    images.sql(JUDGE, row=("p/b.jpg", "cup", True, "Bo"))
    assert [row[:7] for row in exported(images)[1:]] == [[*rows[1], "cup"], [*rows[2], ""], [*rows[3], ""]]


def test_the_pages_of_a_file_belong_to_its_item(colour_service):
    service, pages = colour_service, [Image.open(io.BytesIO(colour_image(colour))) for colour in ("red", "blue")]
    pages[0].save(album := io.BytesIO(), "PDF", save_all=True, append_images=pages[1:])
    service.sql("select tagrel.add_image('album.pdf', content => :pdf)", pdf=album.getvalue())
    load_catalogue(service, [["id", "file", "Artist", "Subjects"], ["A.1", "album.pdf", "Bo", "sea"]])
    service.settle()
    for sought in "'{A.1}'", "matching => '{Artist=Bo}'", "'{sea}', matching => '{Artist=Bo}'":
        assert service.column(f"select image_key from tagrel.search({sought})") == ["album.pdf"]
    assert service.value("select count(*) from tagrel.catalogue_images('{Artist=Bo}')") == 3
    service.sql(JUDGE, row=("album.pdf#page=2", "boat", True, "Ann"))
    load_rows(service, "judgments", "id,tag,relevant,reviewer\nA.1,gull,1,Bo\n")
    assert exported(service)[1][4:] == ["boat|gull", "", "Ann|Bo", "Ann|Bo"]
    client = service.client()
    assert ">Bo</a>" in client.get("/image", params={"key": "album.pdf#page=2"}).text
    assert client.get("/api/v1/coverage").json()["results"][0]["items"] == 1


def test_tates_catalogue_needs_no_flag_and_comes_back_whole(service, shared_data):
    with (shared_data / "museum" / "catalogue.csv").open(encoding="utf-8", newline="") as file:
        rows = list(csv.reader(file))
    report = load_catalogue(service, rows)
    assert [column.role for column in report.layout.columns] == [
        "id",
        "image",
        "title",
        None,
        None,
        None,
        "terms",
        "term_ids",
    ]
    assert report.resolved.tags["T13831"] == ["Barlow, Phyllida, sculpture", "fence", "gestural"]
    assert [row[:8] for row in exported(service)] == rows
