import pytest

from tagrel_index.errors import InputError
from tagrel_index.formats.labels.tag_lists import read_tag_list
from tagrel_index.formats.thesauri.parents import read_parents


@pytest.mark.parametrize(
    "content",
    [
        "# our tags\ncat\n\nred car, a car, painted red\nCat\n",
        "cat\r\nred car\ta car, painted red\r\n",
        "Our tags;\nDescription;Tag\n;cat\na car, painted red;red car\n",
    ],
)
def test_a_list_has_a_tag_a_line_and_optional_descriptions(tmp_path, content):
    (tmp_path / "tags").write_text(content)
    assert read_tag_list(tmp_path / "tags") == [("cat", None), ("red car", "a car, painted red")]


@pytest.mark.parametrize(("content", "cause"), [("\n", "lists no tags"), ("cat\n" + "t" * 161, "row 2: .*limit")])
def test_a_wrong_list_is_refused(tmp_path, content, cause):
    (tmp_path / "tags").write_text(content)
    with pytest.raises(InputError, match=cause):
        read_tag_list(tmp_path / "tags")


def test_a_parent_without_its_tag_is_refused_in_the_tables_own_words(tmp_path):
    (tmp_path / "parents.csv").write_text("tag,parent\nfalcon,bird\n,animal\n")
    with pytest.raises(InputError, match="row 3: the tag is missing"):
        read_parents(str(tmp_path / "parents.csv"))
