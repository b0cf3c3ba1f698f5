import json
import os
import re
import shutil
import tempfile
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from tagrel_index.errors import InputError
from tagrel_index.formats.photos.keywords import read_keywords
from tagrel_index.formats.photos.sidecars import remove_machine_tags
from tests.formats.samples import iptc, raw_file, write_sidecar, xmp

EDITED = """<?xpacket begin="" id="W5M0MpCehiHzreSzNTczkc9d"?>
<x:xmpmeta xmlns:x="adobe:ns:meta/">
 <rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#">
  <!-- a note -->
  <rdf:Description xmlns:xmp="http://ns.adobe.com/xap/1.0/" xmlns:dc="http://purl.org/dc/elements/1.1/" \
xmlns:digiKam="http://www.digikam.org/ns/1.0/" rdf:about="" xmp:Rating="4" xmp:Label="two&#10;lines">
   <dc:subject>
    <rdf:Bag>
     <rdf:li>Cat</rdf:li>
    </rdf:Bag>
   </dc:subject>
   <digiKam:TagsList>
    <rdf:Seq>
     <rdf:li>Pets/Cat</rdf:li>
    </rdf:Seq>
   </digiKam:TagsList>
  </rdf:Description>
 </rdf:RDF>
</x:xmpmeta>
<?xpacket end="w"?>
"""


@pytest.fixture
def image(photo):
    return photo()


@pytest.fixture
def sidecar(image):
    path = image.with_name("a.jpg.xmp")
    path.write_text(EDITED)
    return path


@pytest.fixture
def fields(exiftool):
    return lambda path: json.loads(exiftool("-json", "-XMP:all", "-Warning", path))[0]


def test_exiftool_reads_our_tags_beside_the_earlier_fields(image, sidecar, fields):
    original, before = image.read_bytes(), fields(sidecar)
    write_sidecar(image, ["cat", "AC/DC", "<猫> & co"], suspects=["Cat"], scores={"cat": 0.25})
    assert fields(sidecar) == before | {
        "Subject": ["Cat", "AC/DC", "<猫> & co"],
        "HierarchicalSubject": ["Cat", "tagrel|AC/DC", "tagrel|<猫> & co", "tagrel suspects|Cat"],
        "TagsList": ["Pets/Cat", "tagrel/AC\u2215DC", "tagrel/<猫> & co", "tagrel suspects/Cat"],
        "Tags": ["AC/DC", "<猫> & co"],
        "Suspects": "Cat",
        "Scores": "cat=0.2500",
        "CopiedHierarchicalSubject": "Cat",
        "LastTagsList": ["Pets/Cat", "tagrel/AC\u2215DC", "tagrel/<猫> & co", "tagrel suspects/Cat"],
    }
    assert image.read_bytes() == original


def test_removal_restores_the_sidecar_and_spares_a_persons_identical_keyword(image, sidecar):
    write_sidecar(image, ["cat", "sofa"], suspects=["Cat"], scores={"sofa": 0.9})
    assert read_keywords(image).tags == ["Cat"]
    assert remove_machine_tags(image)
    assert sidecar.read_text().replace("\n", "") == EDITED.replace("\n", "")
    assert not remove_machine_tags(image)


def test_a_sidecar_of_ours_alone_goes_with_its_tags(image):
    assert write_sidecar(image, []) is None
    assert write_sidecar(image, ["cat"], "replace") == image.with_name("a.xmp")
    assert read_keywords(image).tags == []
    assert remove_machine_tags(image)
    assert list(image.parent.iterdir()) == [image]


def test_a_second_export_replaces_the_first_and_an_equal_one_writes_nothing(image, sidecar):
    write_sidecar(image, ["sofa"], suspects=["Cat"])
    write_sidecar(image, ["chair"])
    assert "sofa" not in sidecar.read_text()
    assert "tagrel suspects|Cat" in sidecar.read_text()
    os.utime(sidecar, (0, 0))
    write_sidecar(image, ["chair"])
    assert sidecar.stat().st_mtime == 0


def test_a_new_sidecar_does_not_hide_the_keywords_in_the_image(image, exiftool, fields):
    exiftool("-Keywords=mine", image)
    sidecar = write_sidecar(image, ["sofa", "Mine"])
    assert fields(sidecar)["Subject"] == ["mine", "sofa"]
    exiftool("-Keywords=other", image)
    assert read_keywords(image).tags == ["other"]
    remove_machine_tags(image)
    assert not sidecar.exists()


@pytest.mark.parametrize("edit", ["-HierarchicalSubject+=Furniture|sofa", "-Subject+=sofa"])
def test_a_machine_tag_that_a_person_then_gives_is_theirs(image, exiftool, fields, edit):
    sidecar = write_sidecar(image, ["sofa", "lamp"])
    exiftool(edit, sidecar)
    assert read_keywords(image).tags == ["sofa"]
    remove_machine_tags(image)
    assert fields(sidecar)["Subject"] == "sofa"


def test_machine_tags_that_an_editor_moved_into_the_image_are_still_no_evidence(image, exiftool):
    exiftool(
        "-HierarchicalSubject=tagrel|sofa", "-Subject=tagrel", "-Subject=sofa", "-Keywords=sofa", "-Keywords=x", image
    )
    assert read_keywords(image).tags == ["x"]


def test_an_existing_lightroom_sidecar_is_used_unless_two_images_share_it(image, photo):
    image.with_name("a.xmp").write_text(EDITED)
    assert write_sidecar(image, ["sofa"]).name == "a.xmp"
    assert write_sidecar(photo("a.png"), ["lamp"]).name == "a.png.xmp"
    with pytest.raises(InputError, match="would share"):
        write_sidecar(image, ["sofa"], "replace")


def test_a_broken_sidecar_is_left_alone(image, sidecar):
    sidecar.write_text(EDITED[:200])
    with pytest.raises(InputError, match=r"a\.jpg\.xmp"):
        write_sidecar(image, ["sofa"])
    assert sidecar.read_text() == EDITED[:200]


def test_a_failed_write_leaves_the_sidecar_whole(image, sidecar, monkeypatch):
    def full(descriptor):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(InputError, match="No space left"):
        write_sidecar(image, ["sofa"])
    assert sidecar.read_text() == EDITED
    assert sorted(image.parent.iterdir()) == [image, sidecar]


def test_permissions_and_links_survive(image, sidecar):
    real = sidecar.rename(sidecar.with_name("elsewhere.xmp"))
    real.chmod(0o640)
    sidecar.symlink_to(real)
    write_sidecar(image, ["sofa"])
    assert (sidecar.is_symlink(), real.stat().st_mode & 0o777, "sofa" in real.read_text()) == (True, 0o640, True)


def without(sidecar, *entries):
    """Delete list entries as a person would, and leave tagrel's record of them."""

    def edited(found):
        return re.sub(rf"<rdf:li>({'|'.join(map(re.escape, entries))})</rdf:li>", "", found[0])

    sidecar.write_text(re.sub(r"<(dc:subject|lr:\w+|\w+:TagsList)\b.*?</\1>", edited, sidecar.read_text(), flags=re.S))


def test_a_new_sidecar_holds_all_the_xmp_of_the_image(image, exiftool, fields):
    exiftool(
        *("-XMP:Rating=5", "-XMP:Label=Red", "-XMP:Description=Dawn", "-XMP:Description-de=Morgen", "-XMP:Rights=Ann"),
        *("-XMP:Creator=Ann", "-XMP:Creator=Bob", "-XMP-digiKam:PickLabel=3", "-XMP-iptcExt:PersonInImage=Cy"),
        "-RegionInfo={RegionList=[{Name=Cy,Type=Face,Area={X=0.5,Y=0.5,W=0.1,H=0.1,Unit=normalized}}]}",
        *("-Subject=Rome", "-Subject=flat", "-HierarchicalSubject=Trip|Rome", "-TagsList=Trip/Rome", image),
    )
    sidecar = write_sidecar(image, ["sofa"])
    inside, beside = fields(image), fields(sidecar)
    assert {name: beside.get(name) for name in inside if beside.get(name) != inside[name]} == {
        "SourceFile": str(sidecar),
        "XMPToolkit": "tagrel",
        "Subject": ["Rome", "flat", "sofa"],
        "HierarchicalSubject": ["Trip|Rome", "flat", "tagrel|sofa"],
        "TagsList": ["Trip/Rome", "flat", "tagrel/sofa"],
    }
    assert "Warning" not in beside
    assert re.search(r"TagsList>\s*<rdf:Seq>", sidecar.read_text())
    exiftool("-XMP-x:XMPToolkit=another editor", sidecar)  # which lays the whole document out anew
    assert remove_machine_tags(image)
    assert not sidecar.exists()


def test_a_new_sidecar_holds_the_iptc_and_exif_that_it_would_hide(image, exiftool, fields):
    exiftool(
        *("-IPTC:Caption-Abstract=Dawn", "-IPTC:ObjectName=Title", "-IPTC:City=Zürich", "-IPTC:By-line=Ann"),
        *("-EXIF:Copyright=© Ann", "-EXIF:ImageDescription=CAMERA", "-EXIF:Rating=4", "-EXIF:UserComment=猫"),
        *("-EXIF:DateTimeOriginal=2009:08:07 06:05:04", "-OffsetTimeOriginal=+02:00", "-SubSecTimeOriginal=25"),
        *("-GPSLatitude=33.5125", "-GPSLatitudeRef=S", "-GPSLongitude=70.25", "-GPSLongitudeRef=W"),
        *("-GPSAltitude=12.5", "-EXIF:Orientation#=6", "-XMP:Orientation#=1", image),
    )
    expected = {
        **{"Description": "Dawn", "Title": "Title", "City": "Zürich", "Creator": "Ann", "Rights": "© Ann"},
        **{"Rating": 4, "UserComment": "猫", "DateTimeOriginal": "2009:08:07 06:05:04.25+02:00"},
        **{"GPSLatitude": "33 deg 30' 45.00\" S", "GPSLongitude": "70 deg 15' 0.00\" W", "GPSAltitude": "12.5 m"},
        "Orientation": "Rotate 90 CW",
    }
    beside = fields(write_sidecar(image, None, scores={"sofa": 0.5}))
    assert {name: beside.get(name) for name in expected} == expected


def test_edits_that_are_baked_into_the_pixels_are_not_offered_again(photo):
    edits = (
        '<d:history_end xmlns:d="http://darktable.sf.net/">9</d:history_end>'
        '<c:AlreadyApplied xmlns:c="http://ns.adobe.com/camera-raw-settings/1.0/">True</c:AlreadyApplied>'
        '<c:Exposure2012 xmlns:c="http://ns.adobe.com/camera-raw-settings/1.0/">+2</c:Exposure2012>'
    )
    text = write_sidecar(photo(xmp=xmp(more=edits + "<xmp:Rating>2</xmp:Rating>")), ["sofa"]).read_text()
    assert ("Rating" in text, "history" in text, "Exposure" in text) == (True, False, False)


def test_copies_follow_the_image_until_a_person_edits_or_deletes_them(image, exiftool, fields):
    exiftool("-XMP:Rating=1", "-XMP:Label=Red", "-XMP:Title=Old", "-Subject=falcon", "-Subject=owl", image)
    sidecar = write_sidecar(image, ["sofa"])
    exiftool("-Label=Green", "-Title=", "-Subject-=owl", "-Subject+=added", sidecar)
    exiftool("-XMP:Rating=5", "-XMP:Label=Blue", "-XMP:Rights=Ann", "-Subject+=later", image)
    theirs = {"Rating": 5, "Label": "Green", "Title": None, "Rights": "Ann"}
    for _ in range(2):
        assert read_keywords(image).tags == ["added", "falcon", "later"]
        write_sidecar(image, ["sofa"])
    beside = fields(sidecar)
    assert {name: beside.get(name) for name in theirs} == theirs
    assert beside["HierarchicalSubject"] == ["added", "falcon", "later", "tagrel|sofa"]
    remove_machine_tags(image)
    beside = fields(sidecar)
    assert {name: beside.get(name) for name in theirs} == theirs
    assert beside["Subject"] == read_keywords(image).tags == ["added", "falcon", "later"]
    assert "tagrel" not in sidecar.read_text()


@pytest.mark.parametrize("existing", [None, xmp(["owl"])], ids=["new", "a person's"])
def test_the_last_keyword_deleted_stays_deleted(photo, tmp_path, existing):
    image = photo(xmp=xmp(["owl"]), extra=iptc(b"owl"))
    if existing:
        (tmp_path / "a.jpg.xmp").write_bytes(existing)
    without(write_sidecar(image, ["sofa"]), "owl")
    for change in (lambda: write_sidecar(image, ["lamp"]), lambda: remove_machine_tags(image)):
        assert read_keywords(image).tags == []
        change()
    assert read_keywords(image).tags == []


def test_a_persons_sidecar_gains_nothing_from_the_image(photo, tmp_path):
    (tmp_path / "a.jpg.xmp").write_bytes(xmp(["falcon"]))
    image = photo(xmp=xmp(["falcon", "owl"], ["bird|owl"], more="<xmp:Label>Red</xmp:Label>"))
    for _ in range(2):
        assert not re.search("owl|Red", write_sidecar(image, ["sofa"]).read_text())


FIRST_RELEASE = """<x:xmpmeta xmlns:x="adobe:ns:meta/" x:xmptk="{}">
<rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#"><rdf:Description rdf:about=""
 xmlns:dc="http://purl.org/dc/elements/1.1/" xmlns:lr="http://ns.adobe.com/lightroom/1.0/"
 xmlns:digiKam="http://www.digikam.org/ns/1.0/" xmlns:tagrel="urn:tagrel:xmp:1.0/">
<dc:subject><rdf:Bag><rdf:li>Cat</rdf:li><rdf:li>sofa</rdf:li></rdf:Bag></dc:subject>
<lr:hierarchicalSubject><rdf:Bag><rdf:li>Cat</rdf:li><rdf:li>tagrel|sofa</rdf:li></rdf:Bag></lr:hierarchicalSubject>
<digiKam:TagsList><rdf:Bag><rdf:li>Pets/Cat</rdf:li><rdf:li>tagrel/sofa</rdf:li></rdf:Bag></digiKam:TagsList>
<tagrel:CopiedSubject><rdf:Bag><rdf:li>Cat</rdf:li></rdf:Bag></tagrel:CopiedSubject>
<tagrel:CopiedHierarchicalSubject><rdf:Bag><rdf:li>Cat</rdf:li></rdf:Bag></tagrel:CopiedHierarchicalSubject>
<tagrel:CopiedTagsList><rdf:Bag><rdf:li>Pets/Cat</rdf:li></rdf:Bag></tagrel:CopiedTagsList>
<tagrel:Tags><rdf:Bag><rdf:li>sofa</rdf:li></rdf:Bag></tagrel:Tags>
</rdf:Description></rdf:RDF></x:xmpmeta>"""


@pytest.mark.parametrize("toolkit", ["tagrel", "an editor that saved it since"])
def test_a_sidecar_of_the_first_release_is_mended(photo, tmp_path, toolkit):
    image = photo(xmp=xmp(["Cat"], digikam=["Pets/Cat"], more="<xmp:Rating>5</xmp:Rating>"))
    (tmp_path / "a.jpg.xmp").write_text(FIRST_RELEASE.format(toolkit))
    text = write_sidecar(image, None).read_text()
    assert "<xmp:Rating>5</xmp:Rating>" in text
    assert re.search(r"digiKam:TagsList>\s*<rdf:Seq>\s*<rdf:li>Pets/Cat</rdf:li>\s*<rdf:li>tagrel/sofa<", text)


@pytest.mark.parametrize("entries", [["cactus"], ["tagrel|cactus"], ["tagrel/cactus"], ["cactus", "tagrel|cactus"]])
def test_a_machine_tag_removed_from_any_list_is_rejected_and_stays_out(image, sidecar, entries):
    without(write_sidecar(image, ["cactus", "sofa", "a|b/c, d"]), *entries)
    for _ in range(2):
        assert (read_keywords(image).tags, read_keywords(image).rejected) == (["Cat"], ["cactus"])
        write_sidecar(image, ["cactus", "sofa"])
        assert sidecar.read_text().count("cactus") == 1  # the record of the rejection


@pytest.fixture
def immich(exiftool):
    """Removes and adds tags as Immich does: it has exiftool write the whole of digiKam's list, and no other."""

    def edit(sidecar, remove, add=()):
        shown = json.loads(exiftool("-json", "-struct", "-TagsList", sidecar))[0].get("TagsList", [])
        assert set(remove) <= set(shown)
        entries = [*(entry for entry in shown if entry not in remove), *add]
        exiftool(*(f"-TagsList={entry}" for entry in entries or [""]), sidecar)

    return edit


@pytest.mark.parametrize("place", ["in the image", "in the sidecar", "in digiKam's list too"])
def test_edits_to_digikams_list_alone_count(photo, tmp_path, immich, place):
    theirs = xmp(["Rome", "Trip", "owl"], ["Trip|Rome", "owl"], ["Trip/Rome", "owl"] if "digiKam" in place else None)
    image = photo(xmp=theirs)
    if place != "in the image":
        (tmp_path / "a.jpg.xmp").write_bytes(theirs)
    sidecar = write_sidecar(image, ["sofa"])
    immich(sidecar, ["Trip/Rome", "tagrel/sofa"], ["new"])
    for _ in range(2):
        keywords = read_keywords(image)
        assert (sorted(keywords.with_parents), keywords.rejected) == (["new", "owl"], ["sofa"])
        write_sidecar(image, ["sofa"])
    immich(sidecar, [], ["Rome", "tagrel/sofa"])
    keywords = read_keywords(image)
    assert (sorted(keywords.with_parents), keywords.machine_tags) == (["Rome", "new", "owl"], ["sofa"])


def test_digikams_list_may_be_emptied_and_a_keyword_moved_within_it(photo, immich):
    image = photo(xmp=xmp(["owl"]))
    immich(sidecar := write_sidecar(image, ["sofa"]), ["owl"], ["bird/owl"])
    assert read_keywords(image).with_parents == ["owl", "bird"]
    write_sidecar(image, ["sofa"])
    immich(sidecar, ["bird/owl", "tagrel/sofa"])
    assert (read_keywords(image).tags, read_keywords(image).rejected) == ([], ["sofa"])
    remove_machine_tags(image)
    assert read_keywords(image).tags == []


def test_digikams_list_counts_in_a_sidecar_that_an_earlier_release_wrote_without_it(image, exiftool):
    sidecar = image.with_name("a.jpg.xmp")
    sidecar.write_text(re.sub(r"(?m)^.*TagsList.*\n", "", FIRST_RELEASE.format("tagrel")))
    assert read_keywords(image).machine_tags == ["sofa"]
    exiftool("-TagsList=Cat", sidecar)
    assert read_keywords(image).rejected == ["sofa"]


def test_a_rejected_tag_that_a_person_gives_after_all_is_theirs(image, exiftool):
    without(sidecar := write_sidecar(image, ["cactus"]), "cactus", "tagrel|cactus")
    write_sidecar(image, ["cactus"])
    exiftool("-Subject+=cactus", sidecar)
    assert (read_keywords(image).tags, read_keywords(image).rejected) == (["cactus"], [])


def test_a_suspects_mark_that_a_person_removed_stays_out(image, sidecar):
    without(write_sidecar(image, [], suspects=["Cat"]), "tagrel suspects|Cat")
    assert "tagrel suspects" not in write_sidecar(image, [], suspects=["Cat"]).read_text()


@pytest.mark.parametrize("naming", ["append", "replace"])
@pytest.mark.parametrize("owner", ["a.NEF", "a.dng", "a.MOV", "A.mp4", None])
def test_the_sidecar_of_a_raw_file_or_a_video_is_never_written(image, tmp_path, naming, owner):
    content = xmp(
        ["theirs"], more="" if owner else "<photoshop:SidecarForExtension>CR2</photoshop:SidecarForExtension>"
    )
    (tmp_path / "a.xmp").write_bytes(content)
    if owner:
        raw_file(tmp_path / owner)
    assert write_sidecar(image, ["sofa"], naming).name == "a.jpg.xmp"
    remove_machine_tags(image)
    assert (tmp_path / "a.xmp").read_bytes() == content
    assert not (tmp_path / "a.jpg.xmp").exists()


def test_a_jpeg_never_takes_the_name_that_its_raw_file_may_want(image, tmp_path):
    raw = raw_file(tmp_path / "a.NEF")
    assert [write_sidecar(file, ["sofa"], "replace").name for file in (image, raw)] == ["a.jpg.xmp", "a.xmp"]
    remove_machine_tags(image)
    assert list(tmp_path.glob("*.xmp")) == []


def test_nothing_is_written_inside_a_photo_library_even_through_a_link(photo, tmp_path):
    image = photo("My.photoslibrary/originals/a.jpg")
    (tmp_path / "shortcut").symlink_to(image.parent)
    for path in (image, tmp_path / "shortcut" / "a.jpg"):
        with pytest.raises(InputError, match="photo library"):
            write_sidecar(path, ["sofa"])
    assert list(image.parent.iterdir()) == [image]


as_root = pytest.mark.skipif(os.geteuid() != 0, reason="only root can make the files of other users")


def owner_and_mode(path):
    return path.stat().st_uid, path.stat().st_gid, path.stat().st_mode & 0o777


@as_root
def test_root_leaves_a_sidecar_with_its_owner_and_gives_a_new_one_to_the_photos(image, sidecar):
    for path, owner, mode in ((sidecar, 1000, 0o664), (image, 1001, 0o750)):
        os.chown(path, owner, owner + 7)
        path.chmod(mode)
    assert owner_and_mode(write_sidecar(image, ["sofa"])) == (1000, 1007, 0o664)
    sidecar.unlink()
    assert owner_and_mode(write_sidecar(image, ["sofa"])) == (1001, 1008, 0o640)


@as_root
def test_another_user_who_may_write_a_sidecar_does_not_take_it_over(image, sidecar):
    write_sidecar(image, ["lamp"])  # as root, this loads every module that the write needs
    with tempfile.TemporaryDirectory(dir="/tmp") as name:  # other users cannot enter pytest's own folder
        image, sidecar = (Path(shutil.copy(path, name)) for path in (image, sidecar))
        for path in (Path(name), image, sidecar):
            os.chown(path, 1000, 1000)
            path.chmod(0o777)
        os.seteuid(1001)
        try:
            write_sidecar(image, ["sofa"])
        finally:
            os.seteuid(0)
        assert owner_and_mode(sidecar) == (1000, 1000, 0o777)
        assert ("sofa" in sidecar.read_text(), read_keywords(image).tags) == (True, ["Cat"])


def test_a_hard_link_stays_one_and_a_read_only_sidecar_is_left_alone(image, sidecar):
    twin = sidecar.with_name("twin")
    twin.hardlink_to(sidecar)
    write_sidecar(image, ["sofa"])
    sidecar.chmod(0o444)
    with pytest.raises(InputError, match="read-only"):
        write_sidecar(image, ["lamp"])
    assert (twin.samefile(sidecar), "sofa" in twin.read_text()) == (True, True)


WORDS = st.sampled_from(["owl", "Owl", "bird", "sofa", "AC/DC", "Rome"])
PATHS = st.lists(WORDS, min_size=1, max_size=2).map("|".join)
PACKETS = st.builds(xmp, st.none() | st.lists(WORDS, max_size=3), st.none() | st.lists(PATHS, max_size=2))


@settings(
    max_examples=150, deadline=None, derandomize=True, suppress_health_check=[HealthCheck.function_scoped_fixture]
)
@given(PACKETS, st.none() | PACKETS, st.lists(st.tuples(st.lists(WORDS), st.lists(WORDS)), min_size=1, max_size=3))
def test_no_run_of_exports_changes_a_persons_keywords(photo, inside, beside, exports):
    def seen():
        keywords = read_keywords(image)
        return {tag.lower() for tag in keywords.with_parents}, keywords.rejected

    image = photo(xmp=inside)
    sidecar = image.with_name("a.jpg.xmp")
    sidecar.unlink(missing_ok=True)
    if beside:
        sidecar.write_bytes(beside)
    before = seen()
    for tags, suspects in exports:
        if write_sidecar(image, tags, suspects=suspects):
            written = sidecar.read_bytes()
            assert write_sidecar(image, tags, suspects=suspects).read_bytes() == written
        assert seen() == before
    remove_machine_tags(image)
    assert seen() == before
    assert not sidecar.exists() or (beside and b"tagrel:" not in sidecar.read_bytes())
