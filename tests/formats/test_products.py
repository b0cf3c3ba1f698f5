"""The tables of shops and archives, cells with several images, and wide tables among other columns."""

import io
import zipfile

import pytest

from tagrel_index.cli.options import for_each_table
from tagrel_index.errors import InputError
from tagrel_index.formats.image_names import names_in
from tagrel_index.formats.labels.records import ReadOptions, read_records
from tests.formats.test_tables import workbook


def by_image(rows):
    found = {}
    for image, tag, *_ in rows:
        found.setdefault(image, []).append(tag)
    return found


SHOPIFY_ROWS = [
    ["jug", "Tall jug", "", "", "jug-2.jpg", "2", "jug-red.jpg"],
    ["jug", "Tall jug", "Pottery", "clay, hand made", "jug-1.jpg", "1", ""],
    ["card", "Gift card", "", "paper", "", "", ""],
    ["bowl", "Bowl", "", "", "bowl.jpg", "1", ""],
]
JUGS = ["jug-2.jpg", "jug-red.jpg", "jug-1.jpg"]


@pytest.mark.parametrize(
    "header",
    [
        "Handle,Title,Type,Tags,Image Src,Image Position,Variant Image",
        "URL handle,Title,Type,Tags,Product image URL,Image position,Variant image URL",
    ],
)
def test_every_photo_of_a_shopify_product_has_its_tags_wherever_its_row_stands(read, header):
    text = "\n".join([header, *(",".join(f'"{cell}"' for cell in row) for row in SHOPIFY_ROWS)])
    for content in (text, workbook(Notes=[["read me"]], Products=[header.split(","), *SHOPIFY_ROWS])):
        assert by_image(read("tags", content)) == {name: ["clay", "hand made"] for name in JUGS}
    assert by_image(read("tags", text, columns={"tag": "Type"})) == {name: ["Pottery"] for name in JUGS}
    assert read("items", text) == [*((name, "jug") for name in JUGS), ("bowl.jpg", "bowl")]
    assert read("captions", text) == [*((name, "Tall jug") for name in JUGS), ("bowl.jpg", "Bowl")]


def test_only_a_whole_entity_is_read_as_one(read):
    content = 'Handle,Tags,Image Src\nlp,"rock&reggae, gifts&notes, R&amp;B",a.jpg'
    assert by_image(read("tags", content)) == {"a.jpg": ["rock&reggae", "gifts&notes", "R&B"]}


@pytest.mark.parametrize(
    "header",
    [
        "ID,Type,SKU,Name,Categories,Tags,Images,Parent,Position",
        "ID,Typ,Artikelnummer,Name,Kategorien,Schlagwörter,Bilder,Übergeordnetes Produkt,Position",
    ],
)
def test_woocommerce_gives_tags_and_categories_and_a_variation_those_of_its_parent(tmp_path, read, header):
    content = rf"""{header}
        3,variation,,Cap - red,,,red.jpg,id:1,1
        1,variable,cap,Cap,"Wear > Head > Hats\, caps, Sale &amp; more",wool,"a.jpg, b.jpg",,0
        4,variation,cap-b,Cap - blue,,,blue.jpg,cap,2
        5,simple,,Boot,Men > Shoes,,boot.jpg,,0
        6,simple,,Pump,Women > Shoes,,pump.jpg,,0
        7,simple,,Pin,Uncategorized,,pin.jpg,,0"""
    caps = {name: ["wool", "Hats, caps", "Sale & more"] for name in ("red.jpg", "a.jpg", "b.jpg", "blue.jpg")}
    assert by_image(read("tags", content)) == caps | {"boot.jpg": ["Shoes", "Men"], "pump.jpg": ["Shoes", "Women"]}
    assert read("items", content)[:4] == [(name, "cap") for name in caps]
    (tmp_path / "p.csv").write_text(content)
    assert next(read_records("tags", str(tmp_path / "p.csv"))).hierarchy == (("Head", "Wear"), ("Hats, caps", "Head"))


ENTRIES = """<{0}><g:id>1</g:id><g:image_link>a.jpg</g:image_link>
    <g:additional_image_link>b.jpg</g:additional_image_link>
    <g:additional_image_link><![CDATA[c.jpg]]></g:additional_image_link><!-- new -->
    <g:product_type>Food, Drink &gt; Café</g:product_type><g:product_type>Gifts &gt; Tins</g:product_type></{0}>
    <{0}><g:image_link>d.jpg</g:image_link><g:google_product_category>Toys &gt; Kites</g:google_product_category></{0}>
    <{0}><g:image_link>e.jpg</g:image_link><g:google_product_category>1253</g:google_product_category></{0}>"""
GOOGLE = 'xmlns:g="http://base.google.com/ns/1.0"'
RSS = f"<rss {GOOGLE}><channel><image><url>logo.png</url></image>{ENTRIES.format('item')}</channel></rss>"


@pytest.mark.parametrize(
    "content",
    [
        RSS,
        RSS.encode("utf-16"),
        f'\n<?xml version="1.0" encoding="ISO-8859-1"?>{RSS}'.encode("latin-1"),
        f'<feed xmlns="http://www.w3.org/2005/Atom" {GOOGLE}><title>Shop</title>{ENTRIES.format("entry")}</feed>',
        "id\timage link\tadditional image link\tproduct type\tgoogle product category\n"
        "1\ta.jpg\tb.jpg,c.jpg\tDrink > Café, Gifts > Tins\t\n2\td.jpg\t\t\tToys > Kites\n3\te.jpg\t\t\t1253",
    ],
    ids=["rss", "utf-16", "latin-1", "atom", "tsv"],
)
def test_a_merchant_feed_gives_its_product_types(read, content):
    expected = {name: ["Café", "Tins"] for name in ("a.jpg", "b.jpg", "c.jpg")} | {"d.jpg": ["Kites"]}
    assert by_image(read("tags", content)) == expected


@pytest.mark.parametrize(
    "content",
    [
        'Dublin Core:Identifier,Dublin Core:Subject,public,file\n1,"Ships, Iron|Docks",1,a.jpg|b.jpg|c.doc\n2,Maps,0,',
        'id,dc.subject[en],dc.subject.lcsh,filename\n1,"Ships, Iron",Docks,a.jpg||b.jpg',
        'dcterms:identifier,dcterms:subject\na.jpg;b.jpg,"Ships, Iron; Docks"',
        'dc.title,keywords,file\nQuay,"Ships, Iron|Docks",a.jpg|b.jpg',
        'Title,Subject,File\nQuay,"Ships, Iron|Docks",a.jpg|b.jpg',
        'image 1,image 2,tags\na.jpg,b.jpg,"Ships, Iron;Docks"',
        '[{"images": ["a.jpg", "b.jpg"], "tags": ["Ships, Iron", "Docks"]}]',
        """<OAI-PMH xmlns:dc="http://purl.org/dc/elements/1.1/"><ListRecords><record><metadata><dc>
        <dc:identifier>P.1</dc:identifier><dc:identifier>a.jpg</dc:identifier><dc:identifier>b.jpg</dc:identifier>
        <dc:subject>Ships, Iron</dc:subject><dc:subject>Docks</dc:subject>
        </dc></metadata></record></ListRecords></OAI-PMH>""",
        "<all><row><file>a.jpg</file><file>b.jpg</file><tags><tag>Ships, Iron</tag><tag>Docks</tag></tags></row></all>",
    ],
    ids=range(9),
)
def test_a_record_gives_all_its_subjects_to_all_its_images(read, content):
    assert by_image(read("tags", content)) == {name: ["Ships, Iron", "Docks"] for name in ("a.jpg", "b.jpg")}


@pytest.mark.parametrize(
    "names",
    [
        ["Paris, 1900.jpg", "b; c.PNG"],
        ["https://a.test/w_9,h_9/a.jpg?crop=1,2", "https://a.test/photo-7"],
        ["x|y"],
        ["a.jpg, the first"],
    ],
)
@pytest.mark.parametrize("mark", [",", ", ", " | ", "\n"])
def test_a_cell_is_split_only_between_images(names, mark):
    assert names_in(mark.join(names)) == names


@pytest.mark.parametrize(
    "content",
    [
        "Path,Sex,Age,View,Ward,hat,scarf\na.jpg,F,61,top,N2,\uff11.0,\nb.jpg,M,7,side,S1,\u22121.0,1.0\n",
        "2\nhat scarf \na.jpg  1 -1\nb.jpg -1  1\n",
        "2\r\nimage_id hat  scarf\r\na.jpg  1 -1 \r\nb.jpg -1  1 \r\n",
        '"hat"\t"scarf"\n"a.jpg"\tTRUE\tFALSE\n"b.jpg"\tFALSE\tTRUE\n',
    ],
)
def test_a_wide_table_may_have_other_columns_or_no_header_for_its_images(read, content):
    assert by_image(read("tags", content)) == {"a.jpg": ["hat"], "b.jpg": ["scarf"]}


@pytest.mark.parametrize(
    "content", ["file,site,age,hat\na.jpg,N2,61,1\nb.jpg,S1,7,0", "file,subject,hat,cap\na.jpg,p1,1,0\nb.jpg,p2,0,0"]
)
def test_a_table_that_may_be_wide_says_how_to_read_it_so(read, content):
    with pytest.raises(InputError, match="--format wide"):
        read("tags", content)
    assert read("tags", content, format="wide") == [("a.jpg", "hat", 1)]


@pytest.mark.parametrize(
    ("header", "last", "cause"),
    [("hat scarf ", "c.jpg 1", "row 4: there are 1 values for 2"), ("sun hat scarf", "", "a header has a space")],
)
def test_an_attribute_list_is_never_read_with_its_columns_shifted(read, header, last, cause):
    with pytest.raises(InputError, match=cause):
        read("tags", f"{header}\na.jpg 1 -1\nb.jpg -1 1\n{last}")


def test_an_emoticon_is_no_sign_of_a_separator(read):
    assert by_image(read("tags", 'image,tags\na.jpg,"solo, ;d, |_|"\n')) == {"a.jpg": ["solo", ";d", "|_|"]}


def zipped():
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        archive.writestr("annotations.xml", "<annotations/>")
    return buffer.getvalue()


@pytest.mark.parametrize(
    ("content", "cause", "flags"),
    [
        (zipped(), "unpack an export", []),
        ("<!DOCTYPE html><html><p>a<br></html>", "a web page", []),
        ("<all><row><file>a.jpg</row></all>", "not well-formed XML.*line 1", []),
        ('<!DOCTYPE a [<!ENTITY e "x">]><a><b><file>a</file><tag>&e;</tag></b></a>', "never expanded", []),
        ("image\na.jpg\n", "at least 2 columns", []),
        ("<all><row><sku>1</sku><motif>cat</motif></row></all>", "keys are 'sku', 'motif'", ["--column"]),
        ('[{"sku": 1, "motif": "cat"}]', "keys are 'sku', 'motif'", ["--column"]),
    ],
    ids=range(7),
)
def test_an_error_advises_only_the_flags_that_can_help(read, content, cause, flags):
    with pytest.raises(InputError, match=cause) as refusal:
        read("tags", content)
    assert sorted({word for word in str(refusal.value).split() if word.startswith("--")}) == flags
    if flags:
        assert read("tags", content, columns={"image": "sku", "tag": "motif"}) == [("1", "cat", 1)]


def test_each_table_of_an_index_takes_its_own_columns():
    given = ReadOptions(columns={"image": "Foto", "tag": "Motiv", "text": "Titel", "captions.image": "Datei"})
    reads = for_each_table(given, {"tags": "a.csv", "captions": "b.csv"})
    assert reads["tags"].columns == {"image": "Foto", "tag": "Motiv"}
    assert reads["captions"].columns == {"image": "Datei", "text": "Titel"}
    with pytest.raises(InputError, match=r"--column captions\.image=.*the fields of tags are"):
        for_each_table(given, {"tags": "a.csv"})
