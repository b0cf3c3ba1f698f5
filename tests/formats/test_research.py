import pytest

from tagrel_index.errors import InputError
from tagrel_index.formats.labels.records import read_records


def test_clickture_keeps_the_signs_in_keys_and_the_quotes_in_queries(read):
    content = '+a/b+9\t"red" cars\t12\n/x\t"5 inch\t1\n'
    assert read("clicks", content, "TrainClickLog.tsv") == [("+a/b+9", '"red" cars', 12), ("/x", '"5 inch', 1)]


def test_webupv_lines_belong_to_the_same_line_of_the_id_list(read, tmp_path):
    (tmp_path / "ids").write_text("aa\nbb\ncc\n")
    rows = read("searches", "cat 1 g pet 20 b\n\ndog 3 y\n", ids=str(tmp_path / "ids"))
    assert rows == [("aa", "cat", 1, "google"), ("aa", "pet", 20, "bing"), ("cc", "dog", 3, "yahoo")]


@pytest.mark.parametrize(
    ("content", "cause"),
    [("cat 1 g\n", "line 2: .* has ended"), ("cat 1 g\ndog 2\n", "line 2: .*2 words"), ("a 0 g\nb 1 g", "at least 1")],
)
def test_a_wrong_webupv_file_is_refused(read, tmp_path, content, cause):
    (tmp_path / "ids").write_text("aa\nbb\n")
    with pytest.raises(InputError, match=cause):
        read("searches", content, ids=str(tmp_path / "ids"))


def test_webupv_without_its_ids_asks_for_them(read):
    with pytest.raises(InputError, match="--ids"):
        read("searches", "cat 1 g pet 20 b\n")


def test_lemmtags_give_owners_and_positions(tmp_path):
    path = tmp_path / "id.userid.lemmtags.txt"
    path.write_text('007\t12@N00\tcat 2024\n8\tann\t\n"9"\t\t"dog"\n')
    rows = [(record.image, record.owner, *record.values) for record in read_records("tags", str(path))]
    assert rows == [("007", "12@N00", "cat", 1), ("007", "12@N00", "2024", 2), ("9", None, "dog", 1)]


def test_concept_files_are_named_for_their_tag_and_above_zero_is_relevant(tmp_path):
    (tmp_path / "cat.txt").write_text("1 2\n2 0\n3 -1\n")
    (tmp_path / "dog.txt").write_text("1\t1\n")
    cat = [("1", "cat", True), ("2", "cat", False), ("3", "cat", False)]
    for path, expected in ((tmp_path / "cat.txt", cat), (tmp_path, [*cat, ("1", "dog", True)])):
        assert [(record.image, *record.values) for record in read_records("judgments", str(path))] == expected
