"""Reading the words in pictures, which the tests draw. Recognition is the real one."""

import io
import socket

import pytest
from PIL import Image, ImageDraw, ImageFont

from tagrel_index.features.recognition import close_side, recognise
from tagrel_index.pipeline.steps import transcribe
from tests.features.drawn_files import bound, typeset
from tests.service import colour_image


def lettered(*lines, size=(256, 96), height=24, ground="white"):
    picture = Image.new("RGB", size, ground)
    ImageDraw.Draw(picture).text(
        (12, 12), "\n".join(lines), "black", ImageFont.load_default(height), spacing=height / 2
    )
    return picture


def png(picture):
    content = io.BytesIO()
    picture.save(content, "PNG")
    return content.getvalue()


def add(service, key, content, tags=()):
    sql = "select tagrel.add_image(:key, content => :content, tags => cast(:tags as text[]))"
    service.sql(sql, key=key, content=content, tags=list(tags))


def texts(service):
    return dict(service.sql("select image_key, text from tagrel.image_texts"))


def found(service, words, more=""):
    return service.sql(f"select image_key, line from tagrel.search(words => :words{more})", words=words)


@pytest.fixture
def recognised(monkeypatch):
    """The size of each picture that the step has had recognised."""
    sizes = []
    monkeypatch.setattr(transcribe, "recognise", lambda picture: sizes.append(picture.size) or recognise(picture))
    return sizes


def test_recognition_needs_no_network_and_takes_any_shape(monkeypatch):
    monkeypatch.setattr(socket, "socket", None)
    assert recognise(lettered("Gas bill", "March 2024")) == ["Gas bill", "March 2024"]
    assert recognise(lettered("Total" + " " * 40 + "9.50", "Cash", size=(400, 96))) == ["Total 9.50", "Cash"]
    assert recognise(lettered("Upside down").rotate(180)) == ["Upside down"]
    assert recognise(lettered("A long banner", size=(3000, 48))) == ["A long banner"]
    assert recognise(Image.open(io.BytesIO(colour_image("red")))) == recognise(Image.new("RGB", (1, 8000))) == []
    assert (close_side(210, 297), close_side(1, 100)) == (1880, 8000)


def test_without_a_text_model_only_a_pdfs_own_words_are_taken_until_all_is_asked_for(colour_service, recognised):
    service = colour_service
    add(service, "sign", png(lettered("Fresh eggs")))
    add(service, "report", typeset("Contents", "Tar levels, and more", "Tar and tar"), tags=["secret"])
    service.sql("insert into tagrel.captions values ('report', 'Annual report')")
    service.settle()
    assert found(service, "tar") == [("report#page=3", "Tar and tar")]
    assert found(service, "tar", ", except_keys => '{report#page=3}'") == []
    assert found(service, "annual") == [("report", "Annual report")]
    assert found(service, "annual levels", ", among => '{report}'")[0][0] == "report#page=2"
    assert found(service, "levels", ", all_of => '{secret}'") == [("report#page=2", "Tar levels, and more")]
    assert found(service, "tar", ", all_of => '{report}'") == [("report#page=3", "Tar and tar")]  # the file's name
    assert found(service, "tar", ", none_of => '{secret}'") == []
    assert recognised == []

    add(service, "report", typeset("Contents", "Tar and tar"))
    service.configure(reading="all")
    service.settle()
    assert texts(service) == {"sign": "Fresh eggs", "report#page=1": "Contents", "report#page=2": "Tar and tar"}


def test_words_come_after_the_tags_and_go_with_their_picture(colour_service, recognised, tmp_path):
    service = colour_service
    service.configure(reading="all")
    add(service, "sign", png(lettered("Fresh eggs")))
    add(service, "scan", bound([lettered("Dear Sir"), lettered("Yours truly", ground="yellow")]))
    (path := tmp_path / "gone.png").write_bytes(png(lettered("Lost cat")))
    service.sql("select tagrel.allow_root(:root), tagrel.add_image('gone', :uri)", root=str(tmp_path), uri=str(path))
    service.until("not exists (select from tagrel.jobs where kind <> 'transcribe')")
    assert (recognised, service.column("select distinct state from tagrel.image_status")) == ([], ["done"])
    assert service.sql("select distinct urgent from tagrel.jobs") == [(False,)]

    path.unlink()
    service.settle()
    assert texts(service) == {"sign": "Fresh eggs", "scan#page=1": "Dear Sir", "scan#page=2": "Yours truly"}
    [(key, error)] = service.sql("select image_key, error from tagrel.failures")
    assert (key, error.partition(":")[0]) == ("gone", "its words were not read")
    assert service.column("select distinct state from tagrel.image_status") == ["done"]

    service.configure(reading="off")
    add(service, "sign", png(lettered("Sold out")))
    service.settle()
    assert (set(texts(service)), found(service, "egg")) == ({"scan#page=1", "scan#page=2"}, [])
    service.sql("delete from tagrel.images where key = 'gone'")
    service.configure(reading="all")
    service.settle()
    assert (found(service, "sold"), len(recognised)) == ([("sign", "Sold out")], 4)  # nothing was read twice

    service.sql("delete from tagrel.images")
    service.settle()
    for table in ("readings", "searched_words", "caption_words", "picture_mentions"):
        assert service.sql(f"table tagrel.{table}") == [], table


def test_a_picture_that_is_replaced_while_it_is_read_gets_the_new_words(colour_service, monkeypatch):
    def replacing(picture):
        monkeypatch.undo()
        add(colour_service, "sign", png(lettered("Sold out")))
        colour_service.sql("update tagrel.descriptions set digest = 'as another worker would'")
        return ["Fresh eggs"]

    colour_service.configure(reading="all")
    add(colour_service, "sign", png(lettered("Fresh eggs")))
    monkeypatch.setattr(transcribe, "recognise", replacing)
    colour_service.until("exists (select from tagrel.job_status where kind = 'transcribe' and started > 0)")
    assert texts(colour_service) == {}
    colour_service.settle()
    assert texts(colour_service) == {"sign": "Sold out"}


def test_the_vector_decides_what_is_read_and_how_closely(new_service, recognised):
    lines = [f"Item {number} of the invoice is overdue" for number in range(8)]
    dusk = Image.linear_gradient("L").convert("RGB")
    with new_service(features="siglip", starter_vocabulary=False) as service:
        service.configure()
        add(service, "page", png(lettered(*lines, size=(600, 800), height=14)))
        add(service, "sign", png(lettered("BIG SALE", "TODAY", size=(300, 180), height=50, ground="orange")))
        add(service, "dusk", png(dusk))
        service.settle()
        assert texts(service) == {"page": "\n".join(lines), "sign": "BIG SALE\nTODAY"}
        assert recognised == [(600, 800), (300, 180)]
        assert service.column("select method from tagrel.readings order by image_id") == ["close", "glance"]


def test_a_name_in_a_picture_is_evidence_only_while_people_agree_with_it(learned):
    """The texts are simulated. The first 20 of each subject carry its tag."""
    written = {f"dog/{number}": "Beware of the dogs" for number in (0, 1, 2, 25)}
    written |= {f"boat/{number}": "Cat II, Acme Marine" for number in range(8)} | {"cat/0": "cat", "cat/1": "cat"}
    written |= {"cat/2": "cat", "tree/0": "tree"}
    sql = """
        select tagrel._store_readings(array_agg(id), array_agg(text), array_agg('close'::text))
        from unnest(:keys, :texts) given (key, text) join tagrel.images using (key)
    """
    learned.sql(sql, keys=list(written), texts=list(written.values()))

    def captioned():
        learned.until("not exists (select from tagrel.jobs where kind = 'survey')")
        return dict(learned.sql("select tag, captioned from tagrel.tag_status where captioned > 0"))

    assert captioned() == {"dog": 4}
    assert learned.sql("table tagrel.proposed_tags") == []
    learned.sql("insert into tagrel.user_tags select 'boat/' || n, 'Acme' from generate_series(0, 3) n")
    learned.sql("insert into tagrel.judgments values ('dog/0', 'dog', false)")
    assert captioned() == {"Acme": 8}
    learned.sql("delete from tagrel.judgments; select tagrel.forget_tag('Acme')")
    assert captioned() == {"dog": 4}
