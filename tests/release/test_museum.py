"""The museum guide, line by line. The museum is simulated, and its truth answers the audit."""

import csv

import openpyxl

from tests.release.test_walkthroughs import blocks, follow
from tests.service import colour_image

TERMS = {"blue": ("boat", "12"), "green": ("study", "21"), "red": ("study", "31")}  # yellow has none
THESAURUS = "Term ID,Preferred Term,Broader ID\n1,transport,\n12,boat,1\n2,rooms,\n21,study,2\n3,works,\n31,study,3\n"
THESAURUS += "4,ethnicity,\n"
HEADER = ["Accession Number", "Image File", "Title", "Artist", "Medium", "Subject Terms", "Subject IDs"]
WORKS = {f"P{number:04}": [*TERMS][number % 3] if number < 90 else "yellow" for number in range(98)}
CATALOGUED = 45


def write_sheet(path, rows):
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows(rows)


def test_thesaurus_and_sheet_in_and_the_sheet_out(colour_service, tmp_path):
    museum, rows = colour_service, [HEADER]
    (tmp_path / "pictures").mkdir()
    for number, (work, colour) in enumerate(WORKS.items()):
        (tmp_path / "pictures" / f"{number}.png").write_bytes(colour_image(colour, number))
        title, terms = "Sunflowers" if colour == "yellow" else "[no title]", TERMS.get(colour, ("", ""))
        artist, medium = ["Ann Lane", "Bo Ek"][number % 2], "Ink and watercolour" if number < 12 else "Oil"
        rows.append([work, f"{number}.png", title, artist, medium, *(terms if number < CATALOGUED else ("", ""))])
    (tmp_path / "thesaurus.csv").write_text(THESAURUS)
    write_sheet(tmp_path / "catalogue.csv", rows)
    bring, look, start_audit, result, take_back, next_month = blocks("docs/guides/museum.md", "sh")

    follow(museum, bring, tmp_path)
    printed = follow(museum, look, tmp_path)
    assert [line.split(",")[0] for line in sorted(printed.splitlines()) if ",[no title]" in line] == [
        "pictures/0.png",
        "pictures/6.png",
    ]
    assert "Artist,Ann Lane,49,23,0,22,4,0" in printed
    assert "sunflowers?" in (tmp_path / "missing.html").read_text(encoding="utf-8")

    follow(museum, start_audit.replace("tagrel up\n", ""), tmp_path)  # the client below stands in for the server
    client = museum.client(reviewer="Ann")
    ids = dict(museum.sql("select tag, term_id from tagrel.terms"))
    true_ids = {f"pictures/{number}.png": TERMS.get(colour, "  ")[1] for number, colour in enumerate(WORKS.values())}
    while asked := client.get("/api/v1/audits/1/queue").json()["results"]:
        answers = [pair | {"relevant": ids[pair["tag"]] == true_ids[pair["image"]]} for pair in asked]
        assert client.post("/api/v1/judgments", json=answers).status_code == 201
    assert "is certified" in follow(museum, result + take_back, tmp_path)

    back = [[cell or "" for cell in row] for row in openpyxl.load_workbook(tmp_path / "reviewed.xlsx").active.values]
    assert [row[:7] for row in back] == rows
    filled = {row[0]: row[7:] for row in back[1:] if row[7]}
    backlog = list(WORKS)[CATALOGUED:90]
    assert {work: own[:3] for work, own in filled.items()} == {
        work: [*TERMS[WORKS[work]], "tagrel"] for work in backlog
    }
    assert {own[3] for own in filled.values()} == {"Ann", "audit 1 at 80%"}

    rows[1][3] = "Cy Orr"
    write_sheet(tmp_path / "next-month.csv", rows)
    museum.settle()
    before = museum.results()
    follow(museum, next_month, tmp_path)
    assert museum.results() == before
    assert museum.column("select tagrel.catalogue_images('{Artist=Cy Orr}')") == ["pictures/0.png"]
