"""Reading a catalogue's columns, and giving every cell back."""

import csv
import io
import json
import random

import openpyxl
import pytest

from tagrel_index.errors import InputError
from tagrel_index.formats.catalogue.reading import Layout, read_catalogue
from tagrel_index.formats.catalogue.writing import write_csv, write_xlsx
from tagrel_index.formats.options import ReadOptions

AWKWARD = [
    "007",
    " 1.250 ",
    "1e5",
    "-5",
    "+44",
    "-",
    "'quoted",
    'a "b"',
    "a\nb",
    "a,b;c\t",
    "\\N",
    "é\x0b",
    "_x000D_",
    "",
]
FORMULAS = ["=1+1", "@SUM(A1)", "-2+3", "+cmd|x"]


def read(tmp_path, content, before=None, **options):
    path = tmp_path / "sheet"
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return read_catalogue(str(path), ReadOptions(**options), before or Layout())


@pytest.mark.parametrize(
    ("text", "roles"),
    [
        (
            "ObjectID,Object Number,Label,Title,Image 1,Image 2,Tags\n1,a,b,c,a.jpg,b.jpg,x",
            ". id . title image image terms",
        ),
        ("Inventarnummer;Titel;Abbildung;Schlagwörter;Preis\n1;a;a.tif;x|y;1,50", "id title image terms ."),
        ("id,url,thumbnailUrl,name\n1,http://a.example/1,http://a.example/1.jpg,a", "id . image title"),
        ("Loans,2026\n\nNumber,12\nRef No,Photo,Term IDs\n1,a,5", "id image term_ids"),
        ("dc.identifier,dc.title,dc.subject,file\nP.1,Quay,Harbors,p1.jpg", "id title terms image"),
        ("ID,Type,SKU,Name,Categories,Tags,Images\n1,simple,k,Kettle,A > B,x,k.jpg", ". . id title terms terms image"),
    ],
)
def test_columns_are_known_by_their_headers_and_cells(tmp_path, text, roles):
    assert [column.role or "." for column in read(tmp_path, text).layout.columns] == roles.split()


def test_terms_are_split_as_the_sheet_joins_them(tmp_path):
    def labels(cell, header="Subjects", **options):
        return read(tmp_path, f'id,{header}\n1,"{cell}"', **options).items["1"].labels

    assert labels("Boats, Wooden|Harbors") == labels("Boats, Wooden; Harbors") == ["Boats, Wooden", "Harbors"]
    assert labels("boat, sea") == ["boat", "sea"]
    with pytest.raises(InputError, match="unclear how many terms 'Boats, Wooden' holds"):
        labels("Boats, Wooden", "Subject")
    # A short sheet may have no cell with two terms, and is then read as the last one was.
    assert labels("Boats, Wooden", before=read(tmp_path, "id,Subjects\n1,a|b").layout) == ["Boats, Wooden"]


def test_rows_of_one_id_are_one_item_whatever_holds_them(tmp_path):
    records = [{"id": "1", "image": "a.jpg", "tags": ["x", "y, z"]}] * 1001 + [
        {"id": "1", "image": "b.jpg", "late": "5"}
    ]
    sheet = read(tmp_path, json.dumps(records))
    assert (sheet.items["1"].image_names, sheet.items["1"].labels) == (["a.jpg", "b.jpg"], ["x", "y, z"])
    assert (sheet.rows[0], len(sheet.rows)) == ((None, ["id", "image", "tags", "late"]), 1003)


def test_a_dublin_core_sheet_gives_its_term_ids(tmp_path):
    item = read(tmp_path, "dc.identifier,dc.subject,Subject IDs,file\nP.1,hill|quay,12|7,a.jpg").items["P.1"]
    assert (item.labels, item.term_ids) == (["hill", "quay"], ["12", "7"])


def test_an_item_may_be_some_pages_of_a_file(tmp_path):
    sheet = read(tmp_path, "id,Scans\n1,ledger.pdf#page=2; ledger.pdf#page=3\n2,reel.mp4#t=12.5")
    names = [item.image_names for item in sheet.items.values()]
    assert names == [["ledger.pdf#page=2", "ledger.pdf#page=3"], ["reel.mp4#t=12.5"]]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("colour,size\nred,4", "no row names a column of ids or of images"),
        ("id,title\n1,Ships, at sea", "row 2: there are 3 cells for 2 columns"),
        ("id,image,subject\n1,a.jpg,boat\n,,sea", "row 3: it has terms, but no id and no image"),
        ("id,note\n1,a\0b", "row 2: .* NUL"),
    ],
)
def test_a_bad_sheet_is_refused_with_its_cause(tmp_path, text, cause):
    with pytest.raises(InputError, match=cause):
        read(tmp_path, text)


@pytest.mark.parametrize("separator", [",", ";", "\t", "xlsx"])
def test_every_cell_survives_and_none_is_a_formula(tmp_path, separator):
    rng = random.Random(0)
    rows = [["id", "A", "a", "", "Z"], *([f"{n:03}", *rng.choices(AWKWARD + FORMULAS, k=3), "z"] for n in range(60))]
    stream = io.BytesIO()
    if separator == "xlsx":
        write_xlsx(rows, stream)
        filled = [cell for row in openpyxl.load_workbook(stream).active for cell in row if cell.value is not None]
        assert {(cell.data_type, cell.number_format) for cell in filled} == {("s", "@")}
    else:
        write_csv(rows, stream, separator, has_bom=separator == ";")
        rows = [[f"'{cell}" if cell in FORMULAS else cell for cell in row] for row in rows]
        assert (
            list(csv.reader(io.StringIO(stream.getvalue().decode("utf-8-sig"), newline=""), delimiter=separator))
            == rows
        )
    sheet = read(tmp_path, stream.getvalue())
    assert [cells for _, cells in sheet.rows] == rows
    assert [column.name for column in sheet.layout.columns] == ["id", "A", "a (2)", "Column 4", "Z"]
    if separator != "xlsx":
        write_csv(rows, again := io.BytesIO(), sheet.layout.separator, sheet.layout.has_bom)
        assert again.getvalue() == stream.getvalue()


def test_a_title_a_total_and_an_empty_row_are_kept_and_are_no_items(tmp_path):
    sheet = read(tmp_path, "Loans\nid,image,price\n1,a.jpg,5\n\n,b.jpg,2\nTotal,,7\n")
    assert [item for item, _ in sheet.rows] == [None, None, "1", None, "b.jpg", None]


def test_the_marks_of_markdown_are_no_items_and_stay_inside_a_cell(tmp_path):
    for text in "```csv\nid,title\n1,Quay\n```\n", "id,title\n1,Quay\n```,", "| id | title |\n|---|:---|\n| 1 | Quay |":
        assert {item: own.titles for item, own in read(tmp_path, text).items.items()} == {"1": ["Quay"]}
    assert read(tmp_path, 'id,note\n1,"a\n```\nb"').rows[1] == ("1", ["1", "a\n```\nb"])


def test_a_cell_too_long_for_a_workbook_is_not_cut_in_silence():
    with pytest.raises(InputError, match="row 2 has a cell of over 32,767 characters"):
        write_xlsx([["id"], ["x" * 40_000]], io.BytesIO())
