import csv

import pytest
from PIL import ExifTags, Image, PngImagePlugin

from tagrel_index.errors import InputError
from tagrel_index.formats.keywords import read_keywords
from tagrel_index.formats.records import ReadOptions, read_records


def xmp(flat=(), lightroom=(), digikam=(), creator=()):
    lists = {"dc:subject": flat, "lr:hierarchicalSubject": lightroom, "dk:TagsList": digikam, "dc:creator": creator}
    body = "".join(
        f"<{name}><rdf:Bag>{''.join(f'<rdf:li>{item}</rdf:li>' for item in items)}</rdf:Bag></{name}>"
        for name, items in lists.items()
    )
    return (
        '<x:xmpmeta xmlns:x="adobe:ns:meta/"><rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#">'
        '<rdf:Description xmlns:dc="http://purl.org/dc/elements/1.1/" xmlns:lr="http://ns.adobe.com/lightroom/1.0/" '
        f'xmlns:dk="http://www.digikam.org/ns/1.0/">{body}</rdf:Description></rdf:RDF></x:xmpmeta>'
    ).encode()


def iptc(*keywords):
    """A JPEG segment with IPTC keywords and no charset marker."""
    fields = b"".join(b"\x1c\x02\x19" + len(word).to_bytes(2) + word for word in keywords)
    block = b"Photoshop 3.0\x008BIM\x04\x04\0\0" + len(fields).to_bytes(4) + fields
    return b"\xff\xed" + (len(block) + 2).to_bytes(2) + block


def test_real_files_give_what_exiftool_reads(shared_data):
    with (shared_data / "keywords" / "expected.csv").open() as file:
        expected = [(row["image"], row["tag"]) for row in csv.DictReader(file)]
    assert [(r.image, r.values[0]) for r in read_records("tags", str(shared_data / "keywords"))] == expected


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_iptc_without_a_charset_marker_keeps_its_accents(photo, encoding):
    assert read_keywords(photo(extra=iptc("dänemark".encode(encoding)))).tags == ["dänemark"]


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
    assert (keywords.tags, keywords.owner) == (["beside", "Inside", "only inside"], "Zoë")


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
        (xmp(["t" * 161]), "the limit is 160"),
        (xmp(range(1001)), "more than 1,000 tags"),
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
