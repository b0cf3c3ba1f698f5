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
