"""The catalogue's columns as filters, the sheet on its way back, and what is missing. The museum is simulated."""

import io
import re

import openpyxl
import pytest
from sqlalchemy.exc import DBAPIError

from tagrel_index.pipeline.questions.gaps import find_gaps
from tagrel_index.web.gaps_report import html_report
from tests.catalogue.conftest import HEADER, JUDGE, exported, museum_rows
from tests.pipeline.loading import load_catalogue
from tests.service import subjects


def numbers(keys, subject="dog"):
    return sorted(int(key.split("/")[1]) for key in keys if key.startswith(subject))


def test_conditions_choose_images_in_sql(museum):
    def found(*matching, tags=None):
        sql = "select image_key from tagrel.search(:tags, matching => :matching, max_rows => null)"
        return museum.column(sql, tags=tags, matching=list(matching))

    assert numbers(found(" artist = LANE,  Ann")) == list(range(0, 30, 3))
    assert numbers(found("Artist=Bo Ek", "Artist=Lane, Ann", "Date<1806")) == [0, 2, 3, 5]
    assert numbers(found("Artist!=Bo Ek", "Date>=1826", "Date<=1829")) == [27, 28]
    assert numbers(found("Subject Terms=")) == list(range(20, 30))
    assert found("Artist=Lane") == found("Artist~%") == []
    boats = found("Medium~watercolour", "Artist=Lane, Ann", tags=["boat"])
    assert sorted(boats) == sorted(f"boat/{number}" for number in range(0, 30, 6))
    alike = "like_image => 'cat/0', matching => '{Date<1802}', among => '{cat/1,cat/2}'"
    assert museum.column(f"select image_key from tagrel.search({alike})") == ["cat/1"]
    assert museum.sql("select image_key, probability from tagrel.search('{d.7}')") == [("dog/7", None)]
    assert museum.value("select cells ->> 'Artist' from tagrel.catalogue where image_key = 'dog/2'") == "Bo Ek"
    for bad, cause in (
        ("Maker=Bo", "Its columns are Accession Number, "),
        ("Bo", "not COLUMN=VALUE"),
        ("Date<x", "number"),
    ):
        with pytest.raises(DBAPIError, match=cause):
            found(bad)

    cells = {"c.1830–41": 1830, "€ 1.200,50": 1200.5, "$1,200.50": 1200.5, "12,50": 12.5, "-3": -3, "0,125": 0.125}  # noqa: RUF001
    cells |= {"1.250": 1.25, "1.250.000": 1250000, "1 200 kr": 1200, "1819, 1820": 1819, "not known": None}
    assert (
        dict(museum.sql("select cell, tagrel._number_in(cell)::float8 from unnest(:cells) cell", cells=list(cells)))
        == cells
    )


def test_the_api_and_the_pages_filter_and_show_the_columns(museum):
    rows = museum_rows()
    rows[1][2] = "<i>Rex</i>"
    load_catalogue(museum, rows)
    client, by_bo = museum.client(), {"where": "Artist=Bo Ek"}

    def results(path, **params):
        return client.get(f"/api/v1/{path}", params=params).json()["results"]

    assert numbers(row["image"] for row in results("search", limit=100, **by_bo)) == list(range(2, 30, 3))
    assert numbers(row["image"] for row in results("review", queue="missing", **by_bo)) == [20, 23, 26, 29]
    assert client.get("/api/v1/search?where=Maker=Bo").status_code == 422
    [item] = results("catalogue", item="d.0")
    assert (item["images"], list(item["cells"].items())) == (["dog/0"], list(zip(HEADER, rows[1], strict=True)))

    page = client.get("/image?key=dog/0").text
    assert "&lt;i&gt;Rex" in page
    assert 'href="/?where=Artist%3DLane%2C%20Ann"' in page
    assert client.get("/", params={"q": "Artist=Lane, Ann"}).headers["location"] == "/?where=Artist%3DLane%2C%20Ann"
    assert client.get("/", params={"q": "dog, Date<1801"}).headers["location"] == "/?tag=dog&where=Date%3C1801"
    page = client.get("/?tag=dog&where=Date<1801").text
    assert (re.findall('data-image="(.*?)"', page), "D.0 · Lane, Ann" in page, "<i>" in page) == (
        ["dog/0"],
        True,
        False,
    )
    page = client.get("/review", params={"queue": "missing", "tag": "dog", "where": ["Artist=Bo Ek", ""]}).text
    assert numbers(re.findall('data-image="(.*?)"', page)) == [20, 23, 26, 29]


def test_approved_and_certified_terms_go_back_with_their_provenance(museum):
    client = museum.client()
    audit = client.post("/api/v1/audits", json={"min_precision": 0.5, "where": "Medium=Oil paint"}).json()
    assert (audit["suggestions"], audit["matching"]) == (20, ["Medium=Oil paint"])
    asked = set()
    while queue := museum.sql("select image_key, tag from tagrel.audit_queue"):
        for key, tag in queue:
            museum.sql(JUDGE, row=(key, tag, True, "Cy"))
            asked.add(key)
    answers = [
        *(("dog/20", "dog", True, reviewer) for reviewer in ("Ann", "Bob", "Di")),
        ("dog/20", "dog", False, "Bob"),
        ("dog/20", "dog", True, "Ann"),
        ("dog/20", "=lead|collar", True, "Bob"),
        ("dog/22", "dog", True, "Ann"),
        ("dog/22", "dog", False, "Bob"),
        ("dog/0", "dog", True, "Ann"),
    ]
    for row in answers:
        museum.sql(JUDGE, row=row)

    header, *rows = sheet = exported(museum)
    assert [row[:7] for row in sheet] == museum_rows()
    assert header[7:] == ["Approved Terms", "Approved Term IDs", "Terms Proposed By", "Terms Approved By"]
    added = {row[1]: row[7:] for row in rows if any(row[7:])}
    assert added.pop("dog/20") == ['"=lead|collar"|dog', "", "Bob|tagrel", "Bob|Ann & Di"]
    assert added.pop("dog/0") == ["dog", "", "owner tag", "Ann"]
    assert len(asked) < len(added) == 20
    assert added == {
        key: [key.split("/")[0], "", "tagrel", "Cy" if key in asked else "audit 1 at 50%"] for key in added
    }

    book = openpyxl.load_workbook(io.BytesIO(client.get("/api/v1/catalogue/export?format=xlsx").content))
    assert [[cell or "" for cell in row] for row in book.active.values] == sheet
    # What tagrel added is no evidence when it comes back, and is not added twice.
    assert not +load_catalogue(museum, sheet).given
    assert exported(museum) == sheet


def test_a_standing_audit_takes_up_the_images_that_a_later_sheet_brings_under_its_conditions(museum):
    def gathered():
        museum.settle()
        return museum.column("select key from tagrel.audit_arrivals join tagrel.images on id = image_id")

    museum.sql("select tagrel.start_audit(0.5, standing => true, matching => '{Medium=Oil paint}')")
    museum.add_vectors(subjects(["dog"], each=1, tagged=0, prefix="new "))
    assert gathered() == []
    for medium, expected in ("Oil paint", ["new dog/0"]), ("Chalk", []):
        load_catalogue(museum, [*museum_rows(), ["N.1", "new dog/0", "", "", "", medium, ""]])
        assert gathered() == expected


def test_a_group_that_no_term_covers_is_found_named_and_gone(museum):
    client = museum.client()
    assert museum.sql("table tagrel.proposed_tags") == [("kites", 10)]
    [gap] = client.get("/api/v1/gaps").json()["results"]
    assert (gap["images"], gap["names"], len(numbers(gap["examples"], "kite"))) == (10, ["kites"], 8)
    museum.sql("select tagrel.restrict_tag(tagrel.add_tag('kites'), 'off')")
    assert client.get("/api/v1/gaps").json()["results"][0]["names"] == []
    museum.sql("select tagrel.restrict_tag('kites', null); update tagrel.tags set requested = false")
    assert client.get("/api/v1/gaps?where=Title~known").json() == {"results": [], "looked_at": 120}

    rows = museum_rows()
    load_catalogue(museum, [*rows, ["X.1", "", "", "bo  ek", "", "", ""], ["X.2", "", "", "", "", "", ""]])
    museum.sql(JUDGE, row=("dog/20", "dog", True, "Ann"))
    counted = [tuple(row.values()) for row in client.get("/api/v1/coverage?by=artist").json()["results"]]
    assert counted == [
        (None, None, 132, 80, 1, 39, 10, 2),
        ("Artist", "Bo Ek", 44, 24, 1, 15, 3, 1),
        ("Artist", "Lane, Ann", 44, 28, 0, 12, 4, 0),
        ("Artist", "after Lane, Ann", 43, 28, 0, 12, 3, 0),
        ("Artist", "", 1, 0, 0, 0, 0, 1),
    ]
    with museum.engine.begin() as db:
        report = html_report(db, find_gaps(museum.bench, db), [], [])
    assert re.findall("<h2>By (.*)</h2>", report) == ["Artist", "Date", "Medium"]
    assert f"tagrel gaps name {gap['group']} kites" in report
    assert not re.search(r"(src|href)=\"(?!data:)|<script", report)
    assert client.get("/gaps").text.count("data-example=") == 8

    museum.run("gaps", "name", gap["group"], "kite", "--no-wait")
    assert set(museum.column("select image_key from tagrel.judgments where tag = 'kite'")) == set(gap["examples"])
    museum.settle()
    assert client.get("/api/v1/gaps").json()["results"] == []
    assert len(numbers(museum.column("select image_key from tagrel.search('{kite}')"), "kite")) == 10
