import csv
import json

import brotli
import imagecodecs
import numpy as np
import pytest
import tifffile
from PIL import ExifTags, Image, PngImagePlugin

from tagrel_index.errors import InputError
from tagrel_index.formats.labels.records import ReadOptions, read_records
from tagrel_index.formats.photos.keywords import read_keywords
from tests.formats.samples import dng, iptc, iptc_resource, raw_file, xmp


def test_real_files_give_what_exiftool_reads(shared_data):
    with (shared_data / "keywords" / "expected.csv").open() as file:
        expected = [(row["image"], row["tag"]) for row in csv.DictReader(file)]
    assert [(r.image, r.values[0]) for r in read_records("tags", str(shared_data / "keywords"))] == expected


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_iptc_without_a_charset_marker_keeps_its_accents(photo, encoding):
    assert read_keywords(photo(extra=iptc("dänemark".encode(encoding)))).tags == ["dänemark"]


def test_an_owner_is_the_same_in_either_unicode_form(photo):
    assert read_keywords(photo(xmp=xmp(creator=["Zoe\u0308"]))).owner == "Zo\xeb"


def test_odd_keywords_each_stay_one_text_tag(photo):
    odd = ["for_mom", "2024", "AC/DC", "Paris, France"]
    assert read_keywords(photo(xmp=xmp(odd, digikam=["Music/AC/DC"]))).tags == odd
    assert read_keywords(photo(extra=iptc(*(word.encode() for word in odd)))).tags == odd


def test_six_flat_keywords_and_one_hierarchical_are_all_seven(photo):
    assert read_keywords(photo(xmp=xmp("abcdef", ["Trip|Rome"]))).tags == [*"abcdef", "Rome"]


def test_a_keyword_that_is_both_flat_and_hierarchical_comes_once(photo):
    packet = xmp(["2024"], ["Trip|2024", "darktable|format|jpg"], ["Trip/2024"])
    assert read_keywords(photo(xmp=packet, extra=iptc(b"2024"))).tags == ["2024"]


def test_the_copy_that_iptc_cut_short_is_no_second_keyword(photo):
    long = "a very long keyword " * 4 + "indeed"
    assert read_keywords(photo(xmp=xmp([long]), extra=iptc(long.encode()[:64]))).tags == [long]


@pytest.mark.parametrize("name", ["a.jpg.xmp", "a.xmp", "a.XMP"])
def test_a_sidecar_is_read_under_either_name(photo, tmp_path, name):
    (tmp_path / name).write_bytes(xmp(["beside", "Inside"], creator=["Zoë"]))
    keywords = read_keywords(photo(xmp=xmp(["inside", "only inside"], creator=["Camera"])))
    assert (keywords.tags, keywords.owner) == (["beside", "Inside"], "Zoë")


def test_windows_keywords_and_the_exif_artist_are_read(photo):
    exif = Image.Exif()
    exif[ExifTags.Base.XPKeywords] = "猫;red car\0".encode("utf-16-le")
    exif[ExifTags.Base.Artist] = "Zoë".encode()
    keywords = read_keywords(photo(exif=exif))
    assert (keywords.tags, keywords.owner) == (["猫", "red car"], "Zoë")


@pytest.mark.parametrize("suffix", ["jpg", "png", "webp", "tiff", "gif", "avif", "heic"])
def test_xmp_is_found_in_every_container(photo, exiftool, suffix):
    image = photo(f"a.{suffix}")
    exiftool("-XMP-dc:Subject=café", "-XMP-dc:Subject=dog", image)
    assert read_keywords(image).tags == ["café", "dog"]


def test_xmp_after_the_pixels_of_a_png_is_found(photo):
    image = photo("a.png")
    content = image.read_bytes()
    with image.open("wb") as file:
        file.write(content[:-12])
        PngImagePlugin.putchunk(file, b"iTXt", b"XML:com.adobe.xmp\0\0\0\0\0" + xmp(["late"]))
        file.write(content[-12:])
    assert read_keywords(image).tags == ["late"]


def test_damaged_xmp_in_an_image_costs_only_its_own_keywords(photo, caplog):
    assert read_keywords(photo(xmp=xmp(["lost"])[:-30], extra=iptc(b"kept"))).tags == ["kept"]
    assert "a.jpg" in caplog.text


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (xmp(["cat"])[:-9], "not well-formed"),
        (b'<!DOCTYPE x [<!ENTITY e "cat">]>' + xmp(["&e;"]), "entities are never expanded"),
        (b"<a>" * 5000 + b"</a>" * 5000, "depth"),
        (b"<html/>", "not XMP"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_wrong_sidecar_is_named_and_can_be_skipped(photo, tmp_path, content, cause):
    photo("a.jpg").with_suffix(".jpg.xmp").write_bytes(content)
    photo("b.jpg", xmp=xmp(["dog"]))
    with pytest.raises(InputError, match=rf"a\.jpg.*{cause}"):
        list(read_records("tags", str(tmp_path)))
    skipped = []
    assert [r.image for r in read_records("tags", str(tmp_path), ReadOptions(on_bad_row=skipped.append))] == ["b.jpg"]
    assert len(skipped) == 1


def test_folder_names_are_tags_on_request(photo, tmp_path):
    photo("Trips/Rome/a.jpg", xmp=xmp(["rome"]))
    (tmp_path / "empty.jpg").touch()
    for wanted, expected in ((False, ["rome"]), (True, ["rome", "Trips"])):
        assert [r.values[0] for r in read_records("tags", str(tmp_path), ReadOptions(folder_tags=wanted))] == expected


def tags_in(folder, **options):
    return [record.values[0] for record in read_records("tags", str(folder), ReadOptions(**options))]


@pytest.mark.parametrize(
    ("sidecar", "expected"),
    [
        (xmp(["falcon"]), ["falcon"]),
        (xmp(digikam=["falcon"]), ["falcon"]),
        (xmp([]), []),
        (xmp(more="<xmp:Rating>3</xmp:Rating>"), ["falcon", "owl", "wren"]),
    ],
    ids=["flat", "digiKam", "emptied", "no list"],
)
def test_a_sidecars_list_replaces_the_embedded_ones(photo, tmp_path, sidecar, expected):
    (tmp_path / "a.jpg.xmp").write_bytes(sidecar)
    assert read_keywords(photo(xmp=xmp(["falcon", "owl"]), extra=iptc(b"wren"))).tags == expected


@pytest.mark.parametrize(
    "packet",
    [xmp(digikam=["animal/bird/falcon"]), xmp(["falcon"], ["animal|bird|falcon"]), xmp(["animal|bird|falcon"])],
    ids=["digiKam", "Lightroom", "in the flat list"],
)
def test_the_steps_of_a_hierarchy_are_tags_and_parents(photo, tmp_path, packet):
    assert read_keywords(photo(xmp=packet)).hierarchy == [("bird", "animal"), ("falcon", "bird")]
    assert tags_in(tmp_path) == ["falcon", "bird", "animal"]


def test_a_slash_inside_a_step_makes_no_parent(photo):
    packet = xmp(["live"], ["Music|AC/DC|live"], ["Music/AC/DC/live"])
    assert read_keywords(photo(xmp=packet)).hierarchy == [("AC/DC", "Music"), ("live", "AC/DC")]


@pytest.mark.parametrize(
    ("flat", "older", "expected"),
    [
        (["autumn", "hills"], ["autumn,hills"], ["autumn", "hills"]),
        (["Rome", "Italy", "Rome, Italy"], [], ["Rome", "Italy"]),
        ([], ["rocks; karst; hiking"], ["rocks", "karst", "hiking"]),
        (["rocks, karst"], [], ["rocks", "karst"]),
        (["x", ", ".join(f"word {n}" for n in range(40))], [], ["x", *(f"word {n}" for n in range(40))]),
        (["猫、犬"], [], ["猫", "犬"]),
        (["Smith, John"], ["Smith, John"], ["Smith, John"]),
        (["Paris, France; 1,000 islands"], [], ["Paris, France", "1,000 islands"]),
        (["falcon", "darktable", "format", "nef", "exported"], ["darktable", "nef"], ["falcon"]),
        (["darktable", "jpg", "screenshot"], [], ["darktable", "jpg", "screenshot"]),
        (["řeka", "jesień"], ["?eka", "jesie?", "les"], ["řeka", "jesień", "les"]),
        (["?????", "??? ???", "who?"], ["?eka", "?"], ["who?"]),
    ],
)
def test_joined_keywords_are_split_and_debris_is_left_out(photo, flat, older, expected):
    assert read_keywords(photo(xmp=xmp(flat), extra=iptc(*map(str.encode, older)))).tags == expected


def test_the_list_separator_settles_what_is_joined(photo, tmp_path):
    photo(xmp=xmp(["Paris, France", "a;b"]))
    assert tags_in(tmp_path, list_separator=",") == ["Paris", "France", "a;b"]
    assert tags_in(tmp_path, list_separator="none") == ["Paris, France", "a;b"]


def test_editors_notes_are_no_tags_unless_a_person_gave_the_same_word(photo, tmp_path):
    paths = ["falcon", "paper|format", "darktable|format|jpg", "darktable|style|faded"]
    flat = ["falcon", "paper", "darktable", "format", "jpg", "style", "faded"]
    photo(xmp=xmp(flat, paths, ["_Digikam_Internal_Tags_/Color Label Red"]), extra=iptc(b"faded"))
    assert tags_in(tmp_path) == ["falcon", "paper", "format"]


@pytest.mark.parametrize(("encoding", "word"), [("cp1250", "łąka"), ("cp1251", "река"), ("shift_jis", "富士山")])
def test_the_encoding_reaches_iptc_and_spares_utf8(photo, tmp_path, encoding, word):
    photo("a.jpg", extra=iptc(word.encode(encoding)))
    photo("b.jpg", extra=iptc(word.encode()))
    assert tags_in(tmp_path, encoding=encoding) == [word, word]


def test_another_code_page_gives_no_wrong_letters_and_one_warning_for_a_folder(photo, tmp_path, caplog):
    for name in ("a.jpg", "b.jpg"):
        photo(name, extra=iptc("jesień".encode("cp1250"), "собака".encode("cp1251"), b"plain"))
    (tmp_path / "a.txt").write_bytes("кошка, море".encode("cp1251"))
    assert tags_in(tmp_path) == ["plain", "plain"]
    assert caplog.text.count("--encoding") == 1


@pytest.mark.parametrize("where", ["inside", "beside"])
@pytest.mark.parametrize("bad", [b"t" * 161, b"a\x01b", b"a&#0;b", b"caf\xe9"], ids=["long", "control", "NUL", "bytes"])
def test_one_bad_keyword_costs_only_itself(photo, tmp_path, caplog, where, bad):
    packet = xmp(["before", "BAD", "after"]).replace(b"BAD", bad)
    if where == "beside":
        (tmp_path / "a.xmp").write_bytes(packet)
    assert read_keywords(photo(xmp=packet if where == "inside" else b"")).tags == ["before", "after"]
    assert "a.jpg: passing over one keyword" in caplog.text


def test_too_many_keywords_cost_only_the_last(photo, caplog):
    assert read_keywords(photo(xmp=xmp(range(1001)))).tags == list(map(str, range(1000)))
    assert "first 1,000" in caplog.text


@pytest.mark.parametrize("compressed", [False, True])
@pytest.mark.parametrize(
    ("kind", "block"),
    [
        ("xmp", xmp(["cactus"])),
        ("iptc", iptc_resource(b"cactus")),
        ("iptc", iptc_resource(b"cactus")[12:]),
        ("8bim", b"8BIM\x03\xed\0\0\0\0\0\x01x\0" + iptc_resource(b"cactus")),
        ("APP1", b"http://ns.adobe.com/xap/1.0/\0" + xmp(["cactus"])),
    ],
    ids=["XMP", "IPTC in a resource", "bare IPTC", "after another resource", "a JPEG segment"],
)
def test_the_profiles_of_a_png_are_read(photo, kind, block, compressed):
    chunks = PngImagePlugin.PngInfo()
    chunks.add_text(f"Raw profile type {kind}", f"\n{kind}\n{len(block):8}\n{block.hex(chr(10), -36)}\n", compressed)
    assert read_keywords(photo("a.png", pnginfo=chunks)).tags == ["cactus"]


@pytest.mark.parametrize("suffix", ["png", "tiff"])
def test_iptc_as_exiftool_writes_it_is_read(photo, exiftool, suffix):
    exiftool("-IPTC:Keywords=dog", image := photo(f"a.{suffix}"))
    assert read_keywords(image).tags == ["dog"]


def test_xmp_that_outgrows_one_jpeg_segment_is_read(photo, exiftool):
    words = [f"{number} {'x' * 140}" for number in range(500)]
    exiftool("-sep", ";", f"-Subject={';'.join(words)}", image := photo())
    assert read_keywords(image).tags == words


@pytest.mark.parametrize("box", [b"xml " + xmp(["dog"]), b"brobxml " + brotli.compress(xmp(["dog"]))], ids=len)
def test_keywords_in_jpeg_xl_are_read(tmp_path, box):
    picture = imagecodecs.jpegxl_encode(np.zeros((8, 8, 3), np.uint8), usecontainer=True)
    (tmp_path / "a.jxl").write_bytes(picture + (len(box) + 4).to_bytes(4) + box)
    assert tags_in(tmp_path) == ["dog"]


def test_keywords_in_raw_files_and_rare_tiffs_are_read(photo, tmp_path):
    packet, picture = xmp(["dog"]), Image.new("RGB", (64, 64))
    tifffile.imwrite(tmp_path / "a.tif", np.zeros((8, 8), np.float16), extratags=[(700, "B", len(packet), packet)])
    raw_file(tmp_path / "b.dng", packet)
    (tmp_path / "c.orf").write_bytes(b"IIRO" + dng(picture, packet=packet)[4:])
    (tmp_path / "d.cr3").write_bytes(b"\0\0\0\x18ftypcrx " + bytes(99) + packet)
    preview = photo("e.raf", xmp=packet, format="JPEG").read_bytes()
    (tmp_path / "e.raf").write_bytes(b"FUJIFILM".ljust(84) + (92).to_bytes(4) + len(preview).to_bytes(4) + preview)
    assert tags_in(tmp_path) == ["dog"] * 5


def test_a_raw_file_and_its_jpeg_share_their_keywords(photo, tmp_path):
    raw_file(tmp_path / "a.DNG")
    (tmp_path / "a.xmp").write_bytes(xmp(["of the raw"]))
    photo(xmp=xmp(["of the JPEG"]))
    records = [(record.image, record.values[0]) for record in read_records("tags", str(tmp_path))]
    assert records == [("a.jpg", "of the JPEG"), ("a.jpg", "of the raw")]


@pytest.mark.parametrize(("made_for", "expected"), [("NEF", ["mine"]), ("MOV", ["mine"]), ("JPEG", ["other"])])
def test_a_sidecar_that_names_another_kind_of_file_is_not_read(photo, tmp_path, made_for, expected):
    note = f"<photoshop:SidecarForExtension>{made_for}</photoshop:SidecarForExtension>"
    (tmp_path / "a.xmp").write_bytes(xmp(["other"], more=note))
    assert read_keywords(photo(xmp=xmp(["mine"]))).tags == expected


@pytest.mark.parametrize("name", ["a.jpg.txt", "a.txt"])
@pytest.mark.parametrize(
    ("content", "expected"),
    [
        (b"bird\nspecies:falcon\nblue sky\n", ["bird", "species:falcon", "blue sky"]),
        (b"Paris, France\r\n\r\n007\r\n", ["Paris, France", "007"]),
        (b"Bird, Blue Sky", ["Bird", "Blue Sky"]),
        (b"bird blue_sky falcon", ["bird", "blue_sky", "falcon"]),
        ("café; 猫".encode("utf-16"), ["café", "猫"]),
        ("café".encode("utf-8-sig"), ["café"]),
        (b"A falcon sits on a post, calmly, and looks over the field behind it.", []),
        (b"A sleeping cat.", []),
        (b"0 0.5 0.5 0.25 0.125\n3 0.1 0.2 0.3 0.4\n", []),
        (b"", []),
    ],
)
def test_a_text_file_gives_its_tags_but_not_its_prose(photo, tmp_path, name, content, expected):
    (tmp_path / name).write_bytes(content)
    assert read_keywords(photo(xmp=xmp(["inside"]))).tags == ["inside", *expected]


@pytest.mark.parametrize(
    ("image", "document"),
    [
        ("IMG_1.jpg", "IMG_1.jpg.json"),
        ("IMG_1.jpg", "IMG_1.jpg.supplemental-metadata.json"),
        ("IMG_1(2).jpg", "IMG_1.jpg.supplemental-metadata(2).json"),
        ("IMG_1(2).jpg", "IMG_1.jpg(2).json"),
        ("IMG_1-edited.jpg", "IMG_1.jpg.json"),
        ("IMG_1-EFFECTS.jpg", "IMG_1.jpg.json"),
        ("IMG_1-EFFECTS-edited.jpg", "IMG_1.jpg.json"),
        ("IMG_1-EFFECTS-edited.jpg", "IMG_1-EFFECTS.jpg.json"),
        ("IMG_1-EFFECTS(2).jpg", "IMG_1-EFFECTS.jpg(2).json"),
        ("IMG_1(2)-edited.jpg", "IMG_1.jpg(2).json"),
        ("IMG_1-編集済み.jpg", "IMG_1.jpg.supplemental-metadata.json"),
        ("IMG_1-modifie\u0301(2).jpg", "IMG_1.jpg(2).json"),
        ("PXL_20240817_202602411.NIGHT.jpg", "PXL_20240817_202602411.NIGHT.jpg.supplemental-.json"),
        ("x" * 47 + ".jpg", "x" * 46 + ".json"),
    ],
)
def test_takeout_gives_its_people_under_every_name(photo, tmp_path, image, document):
    (tmp_path / document).write_text(json.dumps({"title": image, "people": [{"name": "Zoë"}, {}], "tags": ["trip"]}))
    (tmp_path / "IMG_1.jpg(3).json").write_text(json.dumps({"people": [{"name": "Somebody Else"}]}))
    assert read_keywords(photo(image)).tags == ["Zoë", "trip"]


def test_a_caption_is_the_same_in_either_unicode_form(photo, tmp_path):
    (tmp_path / "a.jpg.json").write_text(json.dumps({"description": "A cafe\u0301"}))
    assert read_keywords(photo()).captions == ["A caf\xe9"]


@pytest.mark.parametrize("content", ["{", "[1]", '{"people": 3}', "[" * 100_000], ids=len)
def test_json_of_another_kind_costs_nothing(photo, tmp_path, content):
    (tmp_path / "a.jpg.json").write_text(content)
    assert read_keywords(photo(xmp=xmp(["kept"]))).tags == ["kept"]
