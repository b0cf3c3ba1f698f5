import pytest

from tagrel_index.errors import InputError
from tagrel_index.formats.vocabulary import read_tag_list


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
