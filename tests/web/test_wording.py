"""The front page and the reasons, as people read them."""

import html
import re

import pytest

from tagrel_index.pipeline.questions.explain import Explanation, sources_in_words
from tagrel_index.web.wording import sentence, tag_reason
from tests.service import subjects


def front_page(client):
    return " ".join(html.unescape(re.sub("<[^>]+>", "", client.get("/").text)).split())


def test_the_front_page_says_what_to_do_at_each_stage(client_of, service):
    client, images = client_of(service), subjects(["dog", "boat"], 60, 0)
    service.add_vectors(images)
    assert "Next: start the workers" in front_page(client)
    service.settle()
    assert "Next: give a tag to at least" in front_page(client)

    written = [(f"{tag}/{number}", tag) for tag in ("dog", "boat") for number in range(20)] + [("boat/25", "dog")]
    for key, tag in written:
        service.sql("insert into tagrel.user_tags values (:key, :tag)", key=key, tag=tag)
    service.settle()
    page = front_page(client)
    for said in ("Next: check the owner tags", "learned 2 tags from 120 images", "1 owner tag does not seem"):
        assert said in page

    service.sql("insert into tagrel.judgments values ('boat/25', 'dog', false)")
    service.settle()
    assert "Next: check the tags that tagrel found" in front_page(client)
    service.sql("select tagrel.start_audit(0.8)")
    assert "Next: finish the audit" in front_page(client)
    for _ in range(20):
        service.sql("insert into tagrel.judgments select image_key, tag, image_key ^@ tag from tagrel.audit_queue")
    service.settle()
    certified = service.value("select count(*) from tagrel.certified")
    assert f"{certified} suggestions can be accepted unseen. At least 80%" in front_page(client)
    assert "Next: nothing looks wrong" in client.get("/overview").text.replace("</b>", "")
    assert "Next:" not in client.get("/?tag=dog").text


def test_a_reason_is_whole_sentences():
    why = Explanation({"owner": 2, "click": 1200}, {"name": 0.5, "owner": 0.5}, 7, 20, 1.6, [])
    assert why.in_words() == (
        "Its owner wrote this tag. People who searched for the tag clicked on it (clicks: 1,200). "
        "Of the 20 images that look most like it, 7 have this tag; of 20 random ones, about 2 would. "
        "The model learned from the meaning of the tag's name and owners' tags."
    )
    by_name = Explanation({}, {"name": 1.0}, 0, 20, 0, [])
    assert by_name.in_words() == "The model learned from the meaning of the tag's name."
    assert sources_in_words({"name": 0.3, "owner": 0.2, "ridge": 0.25, "regression": 0.24, "click": 0.01}) == (
        "The model learned mostly from owners' tags, and partly from the meaning of the tag's name."
    )
    assert sources_in_words({"owner": 0, "ridge": 1}) == "The model learned from its examples."


@pytest.mark.parametrize(
    ("reason", "expected"),
    [
        ("has 2 of the 5 examples needed", "It has 2 of the 5 examples needed."),
        ("another name for dog", "It is another name for dog."),
        ("no image has been described yet", "No image has been described yet."),
    ],
)
def test_a_tags_reason_gets_its_subject(reason, expected):
    assert tag_reason(reason) == expected


def test_a_file_name_keeps_its_case_at_the_start_of_a_sentence():
    assert sentence("img.png: the file is empty") == "img.png: the file is empty."
