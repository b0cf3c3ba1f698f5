"""The round trip with a real editor: darktable reads a photo with its sidecar, and writes both anew."""

import json
import shutil
import subprocess
import sys

import pytest
from PIL import Image

from tagrel_index.formats.photos.keywords import read_keywords
from tagrel_index.formats.photos.sidecars import remove_machine_tags
from tests.formats.samples import write_sidecar, xmp

WHY_MISSING = (
    "scripts/test does not install darktable on macOS" if sys.platform == "darwin" else "darktable-cli is not installed"
)
pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not shutil.which("darktable-cli"), reason=WHY_MISSING),
]

SHOWN = ("Rating", "Colorlabels", "Title", "Description", "Rights", "Creator", "DateTimeOriginal", "GPSLatitude")
IN_XMP = ("-XMP:Rating=4", "-XMP:Label=Red", "-XMP:Title=Dawn", "-XMP:Description=Hills", "-XMP:Rights=Ann")
IN_XMP += ("-XMP:Creator=Ann", "-Subject=Rome", "-HierarchicalSubject=Trip|Rome")
IN_OLDER = ("-EXIF:Rating=4", "-IPTC:Caption-Abstract=Hills", "-EXIF:Copyright=Ann", "-EXIF:Artist=Ann")
IN_OLDER += ("-IPTC:Keywords=Rome",)
CAMERA = ("-EXIF:DateTimeOriginal=2009:08:07 06:05:04", "-GPSLatitude=47.5", "-GPSLatitudeRef=N")
CAMERA += ("-GPSLongitude=8.25", "-GPSLongitudeRef=E")


@pytest.fixture
def image(tmp_path):
    (tmp_path / "photos").mkdir()
    Image.new("RGB", (64, 48), "teal").save(tmp_path / "photos" / "a.jpg")
    return tmp_path / "photos" / "a.jpg"


@pytest.fixture
def darktable(tmp_path, exiftool):
    """Export the image, and give the exported file and what darktable believed about the photo."""

    def export(image, save_sidecar=False):
        exported = tmp_path / f"export{len(list(tmp_path.glob('export*')))}.jpg"
        folders = ["--configdir", tmp_path / "darktable", "--cachedir", tmp_path / "darktable"]
        options = ["--disable-opencl", "--conf", f"write_sidecar_files={'on import' if save_sidecar else 'never'}"]
        subprocess.run(["darktable-cli", image, exported, "--core", *folders, *options], check=True, timeout=120)
        return exported, json.loads(exiftool("-json", "-XMP:all", "-EXIF:DateTimeOriginal", exported))[0]

    return export


@pytest.mark.parametrize("metadata", [IN_XMP, IN_OLDER], ids=["XMP", "IPTC and EXIF"])
def test_darktable_sees_all_that_it_saw_before_and_the_machine_tags(image, exiftool, darktable, metadata):
    exiftool(*metadata, *CAMERA, image)
    _, before = darktable(image)
    assert (before["Rating"], before["Description"], before["Rights"]) == (4, "Hills", "Ann")
    write_sidecar(image, ["sofa", "Paris, France"], suspects=["Rome"])
    exported, after = darktable(image)
    assert {name: after.get(name) for name in SHOWN} == {name: before.get(name) for name in SHOWN}
    assert {"Rome", "sofa"} <= set(after["Subject"])
    assert sorted(read_keywords(exported).with_parents) == sorted(read_keywords(image).with_parents)


def test_a_sidecar_of_keywords_alone_does_hide_the_rest(image, exiftool, darktable):
    """The harm that seeding prevents. Without it, the test above would prove nothing."""
    exiftool(*IN_XMP, image)
    image.with_name("a.jpg.xmp").write_bytes(xmp(["sofa"]))
    assert "Description" not in darktable(image)[1]


def test_a_sidecar_that_darktable_rewrote_still_tells_whose_each_tag_is(image, exiftool, darktable):
    exiftool(*IN_XMP, *CAMERA, image)
    sidecar = write_sidecar(image, ["sofa", "lamp", "Paris, France"], suspects=["Rome"])
    darktable(image, save_sidecar=True)
    assert "darktable:xmp_version" in sidecar.read_text()
    assert {"Trip|Rome", "tagrel|sofa"} <= set(exiftool("-b", "-HierarchicalSubject", sidecar).splitlines())
    keywords = read_keywords(image)
    assert (sorted(keywords.with_parents), keywords.rejected) == (["Rome", "Trip"], [])

    exiftool("-HierarchicalSubject-=tagrel|lamp", sidecar)
    darktable(image, save_sidecar=True)
    assert read_keywords(image).rejected == ["lamp"]
    write_sidecar(image, ["sofa", "lamp"])
    _, seen = darktable(image)
    assert ("sofa" in seen["Subject"], "lamp" in seen["Subject"]) == (True, False)

    remove_machine_tags(image)
    _, seen = darktable(image)
    assert "tagrel" not in sidecar.read_text()
    assert (seen["Rating"], seen["Description"], sorted(seen["Subject"])) == (4, "Hills", ["Rome", "Trip"])
