import gzip
import io
import json
import re
import sys
import tracemalloc
import zipfile
from datetime import UTC, datetime
from types import SimpleNamespace

import openpyxl
import pytest

from tagrel_index.errors import InputError
from tagrel_index.formats.labels.records import ReadOptions, read_records

CLEAN = "image,query,clicks\n007,café,1200\nb.jpg,NA,3\n"
CLICKS = [("007", "café", 1200), ("b.jpg", "NA", 3)]
TAGS = [("a.jpg", "cat", 1), ("a.jpg", "red car", 2), ("b.jpg", "2024", 1)]


def workbook(**sheets):
    book, buffer = openpyxl.Workbook(), io.BytesIO()
    book.remove(book.active)
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
        if sheet["A2"].value == 7:
            sheet["A2"].number_format = "000"
    book.save(buffer)
    return buffer.getvalue()


RESPELLINGS = {
    "clean": CLEAN,
    "semicolons": CLEAN.replace(",", ";").replace("1200", "1.200").replace(";3", ";3,0"),
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", " | "),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "utf-8 mark": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.replace(",", "\t").encode("utf-16"),
    "windows": CLEAN.encode("cp1252"),
    "decomposed": CLEAN.replace("é", "e\u0301"),
    "gzip": gzip.compress(CLEAN.encode()),
    "title": "sep=,\nClick report,,\nExported,2024-01-01,\n,,\n" + CLEAN,
    "empty rows and columns": ",image,query,clicks,\n,,,,\n,007,café,1200,\n\n,b.jpg,NA,3,\n,,,,",
    "other headers": 'Click Count, File Name ,SEARCH TERM,notes\n"1,200", 007 , café,"two\nlines"\n3.0,b.jpg,NA,\n',
    "joined files": "image,query,clicks\n007,café,1200\n\ufeffimage,query,clicks\nb.jpg,NA,3\n",
    "totals": CLEAN + "Total,,1203\n",
    "guarded key": CLEAN.replace("007", '"=""007"""'),
    "no header": CLEAN.split("\n", 1)[1],
    "json": json.dumps([dict(zip(("Image", "query", "clicks"), row, strict=True)) for row in CLICKS], indent=1),
    "json rows": json.dumps([["image", "query", "clicks"], *CLICKS]),
    "json nested": json.dumps({"data": [{"image": i, "log": [{"query": q, "clicks": n}]} for i, q, n in CLICKS]}),
    "json lines": '{"image":"007","query":"café","clicks":1.2e3}\n\n{"Clicks":"3","image":"b.jpg","query":"NA"}',
    "xlsx": workbook(Notes=[["read me"]], Log=[["image", "query", "clicks"], [7, "café", 1200.0], [], CLICKS[1]]),
}


@pytest.mark.parametrize("form", RESPELLINGS)
def test_a_respelled_table_reads_as_the_clean_one(read, form):
    assert read("clicks", RESPELLINGS[form]) == CLICKS


@pytest.mark.parametrize("form", ["clean", "gzip", "json", "xlsx"])
def test_standard_input_is_read_like_a_file(monkeypatch, form):
    content = RESPELLINGS[form]
    content = content.encode() if isinstance(content, str) else content
    monkeypatch.setattr(sys, "stdin", SimpleNamespace(buffer=io.BytesIO(content)))
    assert [(record.image, *record.values) for record in read_records("clicks", "-")] == CLICKS


@pytest.mark.parametrize(
    "content",
    [
        "image,tag\na.jpg,cat\na.jpg,red car\nb.jpg,2024\nc.jpg,\n",
        "image,tags\na.jpg,cat\na.jpg,red car\nb.jpg,2024\n",
        'image,keywords\na.jpg,"cat, red car"\nb.jpg,2024\n',
        "image,tags\na.jpg,cat;red car;\nb.jpg,2024\n",
        "image;tags\na.jpg;cat|red car\nb.jpg;2024\n",
        "image,tags\na.jpg,cat,red car\nb.jpg,2024\n",
        "image,tags,\na.jpg,cat,red car\nb.jpg,2024,\n",
        "image,Tag 1,Tag 2\na.jpg,cat,red car\nb.jpg,2024,\n",
        ",image,tags\n0,a.jpg,\"['cat', 'red car']\"\n1,b.jpg,['2024']\n2,c.jpg,[]\n",
        'image,tags\na.jpg,"{cat,""red car""}"\nb.jpg,{2024}\n',
        "id,Aufnahme,Stichwörter\n1,a.jpg,cat;red car\n2,b.jpg,2024\n",
        "image,cat,red car,2024\na.jpg,1,1,0\nb.jpg,0,,x\n",
        "a.jpg,cat,red car\nb.jpg,2024\n",
        '{"a.jpg": ["cat", "red car"], "b.jpg": [2024], "c.jpg": []}',
        '{"a.jpg": {"tags": ["cat", "red car"]}, "b.jpg": {"tags": ["2024"]}}',
        '[{"SourceFile": "a.jpg", "Keywords": ["cat", "red car"]}, {"SourceFile": "b.jpg", "Keywords": 2024}]',
        '[{"file": "a.jpg", "tags": [{"name": "cat"}, {"name": "red car"}]}, {"file": "b.jpg", "tags": ["2024"]}]',
        '{"image": "c.jpg"}\n{"image": "a.jpg", "tags": ["cat", "red car"]}\n{"image": "b.jpg", "tags": "2024"}',
    ],
)
def test_tags_come_as_pairs_lists_or_columns(read, content):
    assert read("tags", content) == TAGS


def test_a_tag_with_a_comma_stays_whole_in_a_table_of_pairs(read):
    assert read("tags", 'image,tag\na.jpg,"Paris, France"\n') == [("a.jpg", "Paris, France", 1)]


def test_owners_and_positions_are_kept(tmp_path):
    (tmp_path / "t.csv").write_text("image,tag,position,Photographer\na.jpg,cat,4,Ann\n")
    (record,) = read_records("tags", str(tmp_path / "t.csv"))
    assert (record.values, record.owner, record.where) == (("cat", 4), "Ann", f"{tmp_path / 't.csv'}, row 2")


@pytest.mark.parametrize(
    "content",
    [
        "image,tag,relevant\na.jpg,label,Yes\na.jpg,dog,-1\nb.jpg,label,\nb.jpg,dog,TRUE\n",
        "image,label,dog\na.jpg,1.00E+00,0\nb.jpg,,1.0\nTotal,1,1\n",
        ",label,dog,notes\na.jpg,1,0,blurred\nb.jpg,NA,1,\n",
        '{"a.jpg": {"label": true, "dog": false}, "b.jpg": {"label": null, "dog": 1}}',
    ],
)
def test_truth_is_long_or_wide_and_a_blank_is_no_judgment(read, content):
    assert read("judgments", content) == [("a.jpg", "label", True), ("a.jpg", "dog", False), ("b.jpg", "dog", True)]


@pytest.mark.parametrize(
    "content",
    [
        "image,label,confidence\na.jpg,dog,0\na.jpg,cat,1.0\n",
        "ImageID,Source,LabelName,Confidence\na.jpg,verification,dog,0\na.jpg,verification,cat,1\n",
        "image,tag,relevant\na.jpg,dog,no\na.jpg,cat,yes\n",
        '[{"file": "a.jpg", "tags": [{"name": "dog", "present": false}, {"name": "cat", "present": true}]}]',
    ],
)
def test_a_row_that_denies_its_tag_gives_none(read, caplog, content):
    assert read("tags", content) == [("a.jpg", "cat", 1)]
    assert "says no: 1" in caplog.text


@pytest.mark.parametrize(
    ("title", "values"),
    [
        ("confidence", ["0.93", "0.02"]),
        ("Score", ["93", "2"]),
        ("is_deleted", ["1", "1"]),
        ("geprüft", ["ja", "nein"]),
        ("status", ["approved", "Rejected"]),
        ("confidence", ["1", ""]),
        ("confidence", ["1"] * 1000 + ["0.2"]),
        ("confidence", [""] * 1000 + ["0"]),
    ],
)
def test_a_column_that_may_change_a_tags_meaning_stops_the_import(read, title, values):
    content = f"image,tag,{title}\n" + "".join(f"{number}.jpg,cat,{value}\n" for number, value in enumerate(values))
    with pytest.raises(InputError, match=rf"data\.csv.*the column '{title}'.*--column relevant="):
        read("tags", content)
    assert len(read("tags", content, columns={"relevant": ""})) == len(values)


def test_the_column_that_affirms_a_tag_can_be_named_and_others_are_no_bother(read):
    assert read("tags", "image,tag,ok\na,cat,x\na,dog,\n", columns={"relevant": "ok"}) == [("a", "cat", 1)]
    assert len(read("tags", "id,image,tag,status,width\n0,a,cat,draft,640\n1,a,dog,published,480\n")) == 2
    with pytest.raises(InputError, match=r"row 1: .*'0\.93'"):
        read("tags", "a.jpg,cat,0.93\n")
    with pytest.raises(InputError, match="clicked"):
        read("clicks", "image,query,clicked\na,cat,true\na,dog,false\n")


def judged_at(tmp_path, written):
    (tmp_path / "j.csv").write_text(f"image,cat,dog,Annotator,Timestamp\na.jpg,1,,Ann,{written}\n")
    (record,) = read_records("judgments", str(tmp_path / "j.csv"))
    assert (record.values, record.reviewer) == (("cat", True), "Ann")
    return datetime.fromisoformat(record.time)


@pytest.mark.parametrize(
    "written", ["2026-03-04 09:30", "2026/03/04 09:30:00", "04.03.2026 09:30", "4 Mar 2026 9:30 AM"]
)
def test_a_judgments_time_is_read_as_spreadsheets_write_it(tmp_path, written):
    assert judged_at(tmp_path, written) == datetime(2026, 3, 4, 9, 30).astimezone()


@pytest.mark.parametrize("written", ["2026-03-04T11:30:00+02:00", "1772616600", "1772616600000"])
def test_a_judgments_time_keeps_its_zone(tmp_path, written):
    assert judged_at(tmp_path, written) == datetime(2026, 3, 4, 9, 30, tzinfo=UTC)


@pytest.mark.parametrize("written", ["03/04/2026", "09:30", "March 2026", "soon", "0001-02-03", "2026-03-04 09:30 XYZ"])
def test_a_time_that_would_be_a_guess_is_refused(tmp_path, written):
    with pytest.raises(InputError, match=r"row 2: the time .*--column judged_at="):
        judged_at(tmp_path, written)


def test_saying_that_there_is_no_such_column_does_not_choose_one_without_a_header(read):
    assert read("judgments", "image,tag,\na,cat,\n", columns={"relevant": ""}) == [("a", "cat", True)]


def test_absent_columns_have_their_stated_defaults(read):
    assert read("clicks", "user id,image,query\n17,a.jpg,cat\n") == [("a.jpg", "cat", 1)]
    assert read("searches", "image,query,position\na.jpg,cat,2\n") == [("a.jpg", "cat", 2, "unknown")]
    assert read("judgments", "image,tag\na.jpg,cat\n") == [("a.jpg", "cat", True)]


def test_an_empty_click_count_is_one_click_with_one_warning(read, caplog):
    assert read("clicks", "image,query,clicks\na,cat,\nb,cat, \n") == [("a", "cat", 1), ("b", "cat", 1)]
    assert caplog.text.count("counts as one click") == 1


def test_a_header_alone_is_a_table_with_no_rows(read):
    assert read("tags", "image,tag\n") == read("tags", "[]") == []


def test_a_json_key_that_first_appears_late_is_read(read):
    lines = [{"image": f"{n}.jpg", "tag": "cat"} for n in range(2500)] + [{"image": "z", "tag": "dog", "position": 9}]
    rows = read("tags", "\n".join(map(json.dumps, lines)))
    assert (len(rows), rows[-1]) == (2501, ("z", "dog", 9))


def test_utf8_that_begins_far_into_an_ascii_file_is_read(read):
    filler = f"a.jpg,,{'x' * 100_000}\n" * 50
    assert read("tags", f"image,tag,notes\n{filler}b.jpg,café,\n") == [("b.jpg", "café", 1)]
    with pytest.raises(InputError, match=r"row 52: .*--encoding"):
        read("tags", f"image,tag,notes\n{filler}b.jpg,café,\n".encode("cp1252"))


TWO_SHEETS = workbook(Old=[["image", "tag"], ["a", "x"]], New=[["image", "tag"], ["b", "y"]])


@pytest.mark.parametrize(
    ("kind", "content", "flag", "options", "first"),
    [
        ("tags", "image,tags\na,red car\n", "--list-separator", {"list_separator": "space"}, ("a", "red", 1)),
        ("tags", "image,tags\na,red car\n", "--list-separator", {"list_separator": "none"}, ("a", "red car", 1)),
        ("tags", 'image,tag\na,"x, y"\nb,"y, z"\n', "--list-separator", {"list_separator": ","}, ("a", "x", 1)),
        ("tags", "sku,motif\n1,cat\n", "--column", {"columns": {"image": "SKU", "tag": "2"}}, ("1", "cat", 1)),
        ("tags", 'image,tags\na,"x;y, z"\nb,"x, y"\n', "--list-separator", {"list_separator": ";"}, ("a", "x", 1)),
        (
            "judgments",
            "sku,x,relevant\n1,y,0\n",
            "--column",
            {"columns": {"image": "1", "tag": "x"}},
            ("1", "y", False),
        ),
        ("tags", "007,cat\n", "--no-header", {"no_header": True}, ("007", "cat", 1)),
        ("tags", "image:tag\na:cat\n", "--separator", {"separator": ":"}, ("a", "cat", 1)),
        ("tags", "file,file,tag\na,b,cat\n", "--column image=", {"columns": {"image": "2"}}, ("b", "cat", 1)),
        ("tags", TWO_SHEETS, "--sheet", {"sheet": "new"}, ("b", "y", 1)),
        ("clicks", "image,query,clicks\na,x,2.000\n", "--decimal", {"decimal": ","}, ("a", "x", 2000)),
        ("clicks", "image;query;clicks\na;x;2,000\n", "--decimal", {"decimal": ","}, ("a", "x", 2)),
        ("clicks", "image,query,taps\na,x,7\n", "--column clicks=", {"columns": {"clicks": "taps"}}, ("a", "x", 7)),
        ("judgments", "image,tag,ok\na,cat,0\n", "--column", {"columns": {"relevant": "ok"}}, ("a", "cat", False)),
    ],
    ids=lambda value: "xlsx" if isinstance(value, bytes) else None,
)
def test_an_ambiguous_file_names_the_option_that_settles_it(read, kind, content, flag, options, first):
    with pytest.raises(InputError, match=flag):
        read(kind, content)
    assert read(kind, content, **options)[0] == first


@pytest.mark.parametrize(
    ("encoding", "words"),
    [
        ("cp1251", ["собака"]),
        ("cp1251", ["кошка", "море", "ёж"]),
        ("cp1250", ["żółw", "łąka", "księżyc"]),
        ("cp1253", ["σκύλος", "θάλασσα"]),
        ("shift_jis", ["ねこ", "東京"]),
    ],
)
def test_another_code_page_is_refused_until_it_is_named(read, encoding, words):
    content = ("image;tag\r\n" + "".join(f"a.jpg;{word}\r\n" for word in words)).encode(encoding)
    with pytest.raises(InputError, match=r"data\.csv: the text is not Unicode.*--encoding"):
        read("tags", content)
    assert [row[1] for row in read("tags", content, encoding=encoding)] == words


@pytest.mark.parametrize(
    ("kind", "row", "cause"),
    [
        ("clicks", "b,dog,-2", "at least 0"),
        ("clicks", "b,dog,2.5", "not a whole number"),
        ("searches", "b,dog,", "rank is missing"),
        ("clicks", "b,dog,1,200", "4 cells for 3 columns"),
        ("clicks", "b,dog,3000000000", "the limit"),
        ("clicks", f"b,{'q' * 501},1", "the limit is 500"),
        ("searches", "b,dog,0", "at least 1"),
        ("judgments", "b,dog,maybe", "neither yes nor no"),
        ("tags", "b,d\0g,1", "NUL"),
        ("tags", ",dog,1", "image is missing"),
        ("tags", "b.jpg;dog;1", "another separator"),
        ("tags", f"b,{'t' * 161},1", "the limit is 160"),
        ("tags", f"{'é' * 1001},dog,1", "the limit is 2,000"),
    ],
    ids=lambda value: value[:20].replace("\0", ""),
)
def test_a_bad_row_is_refused_by_file_row_and_cause_or_skipped_on_request(read, kind, row, cause):
    header = {"clicks": "query,clicks", "searches": "query,rank", "judgments": "tag,relevant", "tags": "tag,position"}
    content, skipped = f"image,{header[kind]}\na,cat,1\n{row}\nc,cow,1\n", []
    with pytest.raises(InputError, match=rf"data\.csv, row 3: .*{cause}"):
        read(kind, content)
    assert [row[0] for row in read(kind, content, on_bad_row=skipped.append)] == ["a", "c"]
    assert len(skipped) == 1


def test_a_bad_json_line_can_be_skipped(read):
    skipped = []
    content = '{"image":"a","tag":"x"}\n{"image":\n7\n{"image":"b","tag":"\\u0000"}\n{"image":"c","tag":"y"}\n'
    assert [row[0] for row in read("tags", content, on_bad_row=skipped.append)] == ["a", "c"]
    assert [re.search(r"line \d", str(error))[0] for error in skipped] == ["line 2", "line 3", "line 4"]


BROKEN = {
    "is empty": b"",
    "row 3: a quote opens": 'image,tag,note\na,x,\nb,y,"5 inch\nc,z,\n',
    "cut short": gzip.compress(CLEAN.encode())[:-12],
    "not valid JSON": '[{"image": "a", "tag": "x"}, {"image"',
    "nested more than": "[" * 100_000,
    "is a list": '{"image": ["a", "b"], "tag": ["x", "y"]}',
    "not a flat list": '{"a": [["x"]]}',
    "longer than": "image,tag\n" + "x" * 3_000_000,
    "not a readable .xlsx": TWO_SHEETS[:900],
    "old or encrypted Excel": b"\xd0\xcf\x11\xe0" + bytes(100),
    "more than 1,000 tags": "image,tag\n" + "".join(f"a,t{n}\n" for n in range(1001)),
}


@pytest.mark.parametrize("cause", BROKEN)
def test_a_broken_file_is_refused_with_its_cause(read, cause):
    with pytest.raises(InputError, match=rf"data\.csv.*{cause}"):
        read("tags", BROKEN[cause])


def test_entities_in_a_workbook_are_not_expanded(read):
    buffer = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(TWO_SHEETS)) as plain, zipfile.ZipFile(buffer, "w") as changed:
        for name in plain.namelist():
            part = plain.read(name)
            declared = b'<!DOCTYPE s [<!ENTITY e "expanded">]>' + part.replace(b">y<", b">&e;<")
            changed.writestr(name, declared if b">y<" in part else part)
    with pytest.raises(InputError, match="Entities"):
        read("tags", buffer.getvalue(), sheet="New")


def test_a_missing_file_and_wrong_options_are_explained(tmp_path, read):
    with pytest.raises(InputError, match=r"absent\.csv: cannot read it"):
        list(read_records("tags", str(tmp_path / "absent.csv"), ReadOptions()))
    for flag, value in {"format": "webupv", "encoding": "morse", "separator": "::", "decimal": "x"}.items():
        with pytest.raises(InputError, match=f"--{flag}"):
            read("clicks", CLEAN, **{flag: value})


@pytest.mark.parametrize(
    ("first", "row", "last"),
    [
        ("image,query\n", "%s,cat\n", ""),
        ("", '{"image": "%s", "query": "cat"}\n', ""),
        ("[", '{"image": "%s", "query": "cat"},', "{}]"),
    ],
    ids=["csv", "jsonl", "json"],
)
def test_memory_does_not_grow_with_the_file(tmp_path, first, row, last):
    def peak(rows):
        (tmp_path / "log").write_text(first + "".join(row % f"{n:01900}" for n in range(rows)) + last)
        tracemalloc.start()
        try:
            assert sum(1 for _ in read_records("clicks", str(tmp_path / "log"))) == rows
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    assert peak(3000) + 2_000_000 > peak(7000)  # the longer file has 7 MB more


def test_in_json_lines_nan_is_a_missing_count_and_infinity_a_wrong_one(read):
    line = '{"image": "a.jpg", "query": "cat", "clicks": %s}\n'
    assert read("clicks", line % "NaN" + line % "2") == [("a.jpg", "cat", 1), ("a.jpg", "cat", 2)]
    with pytest.raises(InputError, match="line 2: the click count 'Infinity' is not a whole number"):
        read("clicks", line % "2" + line % "Infinity")
