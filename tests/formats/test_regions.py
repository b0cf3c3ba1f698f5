"""Boxes as MWG regions in sidecars. exiftool reads them, and plays the other programs."""

import json

import imagecodecs
import numpy as np
import pytest
from PIL import Image

from tagrel_index.boxes import ORIENTATIONS, Box
from tagrel_index.features.decoding import decode
from tagrel_index.formats.companions import companions_of
from tagrel_index.formats.options import ReadOptions
from tagrel_index.formats.photos.embedded import read_embedded
from tagrel_index.formats.photos.frames import stored_frame
from tagrel_index.formats.photos.sidecars import Draft, remove_machine_tags
from tests.formats.samples import dng, write_sidecar

CUP = Box(0.125, 0.25, 0.375, 0.375)
FACE = "{Name=Ann,Type=Face,Area={X=0.5,Y=0.5,W=0.2,H=0.3,Unit=normalized}}"
WITH_FACE = f"-RegionInfo={{AppliedToDimensions={{W=16,H=16,Unit=pixel}},RegionList=[{FACE}]}}"


def write_boxes(image, boxes):
    return Draft.for_image(image, companions_of(image), "append", ReadOptions()).save(boxes=boxes)


def stored_picture():
    picture = Image.new("RGB", (320, 256), "blue")
    picture.paste("red", (40, 64, 120, 96))
    return picture


def red_box(picture):
    mask = picture.getchannel("R").point(lambda level: 255 * (level > 127))
    return Box(*np.divide(mask.getbbox(), picture.size * 2).tolist())


def save(path, orientation):
    exif = Image.Exif()
    exif[274] = orientation
    if path.suffix == ".dng":
        path.write_bytes(dng(stored_picture(), stored_picture(), orientation))
    elif path.suffix == ".jxl":
        path.write_bytes(imagecodecs.jpegxl_encode(np.asarray(stored_picture()), effort=1))
    else:
        stored_picture().save(path, exif=exif.tobytes())
    return path


@pytest.fixture
def regions(exiftool):
    def regions(*paths):
        return [found.get("RegionInfo") for found in json.loads(exiftool("-j", "-struct", "-RegionInfo", *paths))]

    return regions


def names(info):
    return [region["Name"] for region in info["RegionList"]]


def test_a_region_is_in_the_stored_picture_however_that_is_turned(tmp_path, regions):
    photos = [save(tmp_path / f"{orientation}.jpg", orientation) for orientation in ORIENTATIONS]
    for photo in photos:
        write_boxes(photo, {"cup <&>": red_box(decode(photo.read_bytes()))})
    for info in regions(*(f"{photo}.xmp" for photo in photos)):
        assert info["AppliedToDimensions"] == {"W": 320, "H": 256, "Unit": "pixel"}
        [region] = info["RegionList"]
        assert region == {
            "Name": "cup <&>",
            "Area": pytest.approx({"X": 0.25, "Y": 0.3125, "W": 0.25, "H": 0.125, "Unit": "normalized"}, abs=0.01),
        }


@pytest.mark.parametrize("suffix", ["png", "tif", "webp", "avif", "heic", "dng", "jxl"])
def test_each_kind_of_file_tells_how_it_was_turned(tmp_path, suffix):
    photo = save(tmp_path / f"a.{suffix}", 6)
    frame = stored_frame(photo, read_embedded(photo))
    assert frame == ((320, 256), 1 if suffix == "jxl" else 6)
    assert red_box(decode(photo.read_bytes())).turned_back(frame.orientation) == pytest.approx(CUP, abs=0.01)


@pytest.mark.parametrize("holder", ["image", "image, beside a sidecar", "sidecar"])
def test_faces_stay_and_removing_leaves_no_trace(photo, exiftool, regions, holder):
    image = photo()
    sidecar = image.with_name("a.jpg.xmp")
    if holder != "image":
        exiftool("-Rating=3", *[WITH_FACE] * (holder == "sidecar"), sidecar)
    if holder != "sidecar":
        exiftool(WITH_FACE, image)
    before = exiftool("-XMP:all", "-X", sidecar) if sidecar.exists() else None

    assert write_boxes(image, {"cup": CUP, "spoon": CUP})
    assert not write_boxes(image, {"cup": CUP, "spoon": CUP})
    if before:
        exiftool("-Rating=3", sidecar)  # which writes the whole file again in its own way
    write_boxes(image, {"cup": CUP, "ann": CUP})
    write_sidecar(image, ["cup"])
    [info] = regions(sidecar)
    assert names(info) == ["Ann", "cup"]
    assert info["RegionList"][0]["Type"] == "Face"

    remove_machine_tags(image)
    assert (exiftool("-XMP:all", "-X", sidecar) if sidecar.exists() else None) == before


def test_what_a_person_did_to_the_regions_stays(photo, exiftool, regions):
    image = photo()
    sidecar = image.with_name("a.jpg.xmp")
    write_sidecar(image, ["cup", "fork", "spoon"])
    write_boxes(image, dict.fromkeys(["cup", "fork", "spoon"], CUP))
    sidecar.write_text(sidecar.read_text().replace('x="0.250000"', 'x="0.7"', 1))
    exiftool(f"-RegionList+={FACE}", "-Subject-=fork", sidecar)
    write_boxes(image, dict.fromkeys(["cup", "fork", "spoon"], CUP))
    assert names(*regions(sidecar)) == ["cup", "Ann", "spoon"]
    remove_machine_tags(image)
    [info] = regions(sidecar)
    assert (names(info), info["RegionList"][0]["Area"]["X"]) == (["cup", "Ann"], 0.7)
