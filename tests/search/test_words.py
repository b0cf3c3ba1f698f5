"""Full-text search of captions and of the words in pictures. Here those are written straight into their table."""

import html
import re

import pytest

from tests.search.test_fronts import API, cards

PICTURES = {
    "dog/0": "PHILIP MORRIS\nTar and nicotine levels\nTOTAL/VAT: 12.50 on 25/12/2018",
    "dog/25": "Nicotine\nnicotine patches",
    "cat/1": "No nicotine\nSOMMARMJOLK\nCafé <b>Müller</b> ltd.london",
    "cat/2": "levels of tar",
    "tree/0": "文明施工\n" + "ДЮЖИНЫ" + "\nDie Häuser",
}
CAPTIONS = {"cat/2": "Quarterly report", "boat/3": "A boat. " * 40 + "It smuggled nicotine. " + "The end. " * 40}


@pytest.fixture(scope="module")
def worded(new_service, _learned_template):
    with new_service(template=_learned_template) as service:
        for key, text in PICTURES.items():
            service.sql(
                "insert into tagrel.readings select id, :text, 'close' from tagrel.images where key = :key",
                key=key,
                text=text,
            )
        for key, text in CAPTIONS.items():
            service.sql("insert into tagrel.captions values (:key, :text)", key=key, text=text)
        service.sql("select tagrel._resurvey(array(select image_id from tagrel.readings))")
        service.settle()
        yield service


def found(service, words, more=""):
    return dict(service.sql(f"select image_key, line from tagrel.search(words => :words{more})", words=words))


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        ("level", {"dog/0": "Tar and nicotine levels", "cat/2": "levels of tar"}),
        ('"nicotine levels"', {"dog/0": "Tar and nicotine levels"}),
        ("“levels nicotine”", {}),
        ("tar -nicotine", {"cat/2": "levels of tar"}),
        ("patch or morris", {"dog/0": "PHILIP MORRIS", "dog/25": "nicotine patches"}),
        ("quarterly tar levels", {"cat/2": "levels of tar"}),  # one word in the title and two in the picture
        ("vat", {"dog/0": "TOTAL/VAT: 12.50 on 25/12/2018"}),
        ("25-12-2018", {"dog/0": "TOTAL/VAT: 12.50 on 25/12/2018"}),
        ("12/25/2018", {}),
        ("sommarmjölk", {"cat/1": "SOMMARMJOLK"}),
        ("CAFE MÜLLER london", {"cat/1": "Café <b>Müller</b> ltd.london"}),
        ("施工", {"tree/0": "文明施工"}),
        ("工施", {}),
        ("дюжины", {"tree/0": "ДЮЖИНЫ"}),
        ("the", {}),
        ("'); \\ & !(:*", {}),
    ],
)
def test_what_words_find_and_the_line_that_they_show(worded, words, expected):
    assert found(worded, words) == expected


def test_words_rank_alone_and_filter_with_anything_else(worded):
    best_first = found(worded, "nicotine")
    assert list(best_first) == ["boat/3", "dog/25", "cat/1", "dog/0"]  # in a caption, twice, and in a shorter text
    assert "smuggled nicotine" in best_first["boat/3"]
    assert len(best_first["boat/3"]) < 140
    assert list(found(worded, "nicotine", ", skip_rows => 1, max_rows => 2")) == list(best_first)[1:3]
    assert list(found(worded, "nicotine", ", all_of => '{dog}'").items()) == [
        ("dog/0", "Tar and nicotine levels"),  # its owner wrote the tag
        ("dog/25", "Nicotine"),
    ]
    assert found(worded, "nicotine", ", none_of => '{dog}', except_keys => '{boat/3}'") == {"cat/1": "No nicotine"}
    assert set(found(worded, "nicotine", ", key_prefix => 'dog', among => '{dog/0,cat/1}'")) == {"dog/0"}
    assert next(iter(found(worded, "nicotine", ", like_image => 'cat/5'").items())) == ("cat/1", "No nicotine")
    assert worded.column("select distinct line from tagrel.search('{dog}')") == [None]


def test_every_front_gives_the_lines(worded):
    client, expected = worded.client(), found(worded, "tar")
    assert {hit["image"]: hit["line"] for hit in client.get(f"{API}/search?words=tar").json()["results"]} == expected
    assert {row["image"]: row["line"] for row in worded.table("search", "--words", "tar")} == expected
    assert {row["image"]: row["text"] for row in worded.table("export", "texts")} == PICTURES
    assert client.get(f"{API}/texts?key=cat/2&key=cat/3").json()["results"] == [
        {"image": "cat/2", "text": "levels of tar"}
    ]
    assert client.get(f"{API}/search?words=+").status_code == 422

    def typed(text):
        return client.get(client.get("/", params={"q": text}).headers["location"])

    assert cards(typed("tar")) == list(expected)
    assert cards(typed("cat words: tar, level")) == ["cat/2"]
    page = typed("café").text
    assert "<mark>Café</mark> &lt;b&gt;Müller" in page
    opened = client.get(html.unescape(re.search(r'class="photo" href="([^"]+)"', page)[1])).text
    assert "SOMMARMJOLK\n<mark>Café</mark> &lt;b&gt;" in opened
    # A word that is a tag is searched as one, and the images whose texts have it are offered above the results.
    assert "A <mark>boat</mark>." in typed("boat").text


def test_the_index_follows_edits_deletions_and_the_language(worded):
    with worded.copy("worded_copy") as service:
        service.sql("update tagrel.captions set text = 'Annual report' where image_key = 'cat/2'")
        service.sql("delete from tagrel.images where key = 'dog/25'")
        assert "dog/25" not in found(service, "nicotine")
        assert not found(service, "haus")
        service.configure(language="de")
        service.settle()
        assert (found(service, "annual"), found(service, "quarterly")) == ({"cat/2": "Annual report"}, {})
        assert found(service, "haus") == {"tree/0": "Die Häuser"}
        assert service.value("select count(*) from tagrel.searched_words") == 5
