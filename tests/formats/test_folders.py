import os
import sys

import pytest

from tagrel_index.errors import InputError
from tagrel_index.formats.folders import scan


def make(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(b"abc")


def test_images_are_found_and_the_rest_is_counted(tmp_path):
    make(tmp_path, "B.JPG", "a b/c'd.heic", "B.JPG.xmp", "notes.txt", "._B.JPG", "Thumbs.db", "@eaDir/B.JPG/t.jpg")
    found = scan(tmp_path)
    assert [(file.relative, file.size) for file in found.files] == [("B.JPG", 3), ("a b/c'd.heic", 3)]
    assert found.skipped == {"other files": 1, "hidden and system files": 3}


def test_loops_broken_links_and_pipes_do_no_harm(tmp_path):
    make(tmp_path, "photos/real/a.jpg", "outside/b.jpg")
    folder = tmp_path / "photos"
    for name, target in {"alias": "real", "real/loop": "..", "more": "../outside", "x.jpg": "gone", "y": "y"}.items():
        (folder / name).symlink_to(target)
    os.mkfifo(folder / "pipe.jpg")
    found = scan(folder)
    assert [file.relative for file in found.files] == ["more/b.jpg", "real/a.jpg"]
    assert found.skipped.total() == 5


def test_a_name_decomposed_on_disk_matches_the_composed_one_in_a_tag_file(tmp_path, read):
    make(tmp_path, "cafe\u0301.jpg")
    (file,) = scan(tmp_path).files
    assert file.relative == read("tags", "image,tag\ncaf\u00e9.jpg,x\n")[0][0]
    assert file.path.exists()


@pytest.mark.skipif(sys.platform == "darwin", reason="macOS allows only UTF-8 names")
def test_names_that_are_not_utf8_stay_distinct_and_encodable(tmp_path):
    make(tmp_path, os.fsdecode(b"caf\xe9.jpg"), os.fsdecode(b"caf\xe8.jpg"))
    assert [file.relative for file in scan(tmp_path).files] == ["caf\\xe8.jpg", "caf\\xe9.jpg"]


def test_a_missing_folder_is_an_error_and_not_an_empty_one(tmp_path):
    with pytest.raises(InputError, match="unmounted: cannot read the folder"):
        scan(tmp_path / "unmounted")


def taken(folder, *exclude):
    return [file.relative for file in scan(folder, exclude).files]


def test_the_kinds_of_skipped_files_are_counted_without_an_images_own(tmp_path):
    make(tmp_path, "a.jpg", "a.txt", "a.jpg.json", "a.WAV", "b.wav", "c.psd", "notes")
    assert scan(tmp_path).other_kinds == {".wav": 2, ".psd": 1, "with no suffix": 1}


def test_a_raw_file_and_its_jpeg_are_one_photo(tmp_path):
    make(tmp_path, "a.NEF", "a.jpg", "b.cr3", "B.HIF", "c.dng", "d.arw", "d.tif", "sub/c.jpg")
    assert taken(tmp_path) == ["B.HIF", "a.jpg", "c.dng", "d.arw", "d.tif", "sub/c.jpg"]
    assert taken(tmp_path, "*.jpg", "*.hif") == ["a.NEF", "b.cr3", "c.dng", "d.arw", "d.tif"]


@pytest.mark.parametrize("marker", [".nomedia", ".noimage"])
def test_a_marked_folder_is_left_out_unless_it_was_asked_for(tmp_path, marker):
    make(tmp_path, "a.jpg", f"covers/{marker}", "covers/b.jpg", "covers/deeper/c.jpg")
    assert taken(tmp_path) == ["a.jpg"]
    assert taken(tmp_path / "covers") == ["b.jpg", "deeper/c.jpg"]


def test_a_photo_library_gives_only_its_originals(tmp_path):
    inside = ["originals/A/1.jpeg", "resources/derivatives/masters/A/1.jpeg", "cover.jpg"]
    make(tmp_path, *(f"My.photoslibrary/{name}" for name in inside), "Previews.lrdata/0/1.jpg")
    assert taken(tmp_path) == ["My.photoslibrary/originals/A/1.jpeg"]
    assert taken(tmp_path / "My.photoslibrary") == ["originals/A/1.jpeg"]


@pytest.mark.parametrize(
    ("pattern", "left_out"),
    [
        ("drafts", {"drafts/a.jpg", "2019/Drafts/b.png"}),
        ("drafts/", {"drafts/a.jpg", "2019/Drafts/b.png"}),
        ("**/drafts/**", {"drafts/a.jpg", "2019/Drafts/b.png"}),
        ("/drafts", {"drafts/a.jpg"}),
        ("photos/drafts", {"drafts/a.jpg"}),
        ("2019/drafts", {"2019/Drafts/b.png"}),
        ("*.PNG", {"2019/Drafts/b.png"}),
        ("20??", {"2019/Drafts/b.png", "2019/drafts.jpg"}),
        ("photos", set()),
    ],
)
def test_a_pattern_leaves_out_what_it_ends(tmp_path, pattern, left_out):
    names = {"drafts/a.jpg", "2019/Drafts/b.png", "2019/drafts.jpg", "c.jpg"}
    make(tmp_path / "photos", *names)
    assert set(taken(tmp_path / "photos", pattern)) == names - left_out


def test_an_empty_pattern_is_refused(tmp_path):
    with pytest.raises(InputError, match="--exclude ''"):
        scan(tmp_path, [""])
