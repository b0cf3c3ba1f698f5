import json

import pytest
from PIL import ExifTags, Image

from tagrel_index.errors import InputError
from tagrel_index.formats.labels.records import read_records
from tagrel_index.formats.photos.keywords import read_keywords
from tests.formats.samples import xmp


def photo(path, description, packet=b""):
    exif = Image.Exif()
    exif[ExifTags.Base.ImageDescription], exif[ExifTags.Base.Model] = description, "Snapper Pro"
    Image.new("RGB", (8, 8)).save(path, exif=exif, xmp=packet)
    return path


def test_each_kind_of_text_comes_from_its_newest_place(tmp_path):
    title = "<dc:title><rdf:Alt><rdf:li>Harbour</rdf:li><rdf:li>Hafen</rdf:li></rdf:Alt></dc:title>"
    path = photo(tmp_path / "a.jpg", "Boats at\ndawn", xmp(more=title))
    assert read_keywords(path).captions == ["Harbour", "Hafen", "Boats at dawn"]
    (tmp_path / "a.jpg.xmp").write_bytes(xmp(more="<dc:description>Boats at dusk</dc:description>"))
    (tmp_path / "a.jpg.json").write_text(json.dumps({"title": "a.jpg", "description": "Our trip"}))
    assert read_keywords(path).captions == ["Harbour", "Hafen", "Boats at dusk", "Our trip"]


@pytest.mark.parametrize("written", ["OLYMPUS DIGITAL CAMERA  ", "SONY DSC", "Snapper Pro", "IMG_0042", "b.jpg", "   "])
def test_what_a_camera_writes_is_no_caption(tmp_path, written):
    assert read_keywords(photo(tmp_path / "a.jpg", written)).captions == []


@pytest.mark.parametrize(
    ("title", "captions"),
    [("Microsoft Word - Document1", []), ("Draft 3.indd", []), ("Annual report", ["Annual report"])],
)
def test_what_a_program_calls_a_pdf_is_no_caption(tmp_path, title, captions):
    Image.new("RGB", (8, 8)).save(tmp_path / "a.pdf", title=title)
    assert read_keywords(tmp_path / "a.pdf").captions == captions


@pytest.mark.parametrize(
    "table",
    ['image,text\na.jpg,"Red, round"\nb.jpg,\n', "Datei;Preis;Titel\na.jpg;3;Red, round\n", "a.jpg\tRed, round\n"],
)
def test_a_table_of_captions_is_read_whole(tmp_path, table):
    (path := tmp_path / "titles.csv").write_text(table)
    assert [(row.image, *row.values) for row in read_records("captions", path)] == [("a.jpg", "Red, round")]


def test_a_caption_that_is_too_long_names_its_row(tmp_path):
    (path := tmp_path / "titles.csv").write_text("image,text\na.jpg," + "word " * 3000)
    with pytest.raises(InputError, match=r"row 2: the caption .* the limit is 10,000"):
        list(read_records("captions", path))
