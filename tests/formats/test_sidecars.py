import json
import os

import pytest

from tagrel_index.errors import InputError
from tagrel_index.formats.keywords import read_keywords
from tagrel_index.formats.sidecars import remove_machine_tags, write_sidecar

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
