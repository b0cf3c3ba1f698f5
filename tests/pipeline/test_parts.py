"""Files of several pictures, from the folder to the search. The pictures are simulated."""

import io
from importlib import resources

import numpy as np
import pytest
from PIL import Image

from tagrel_index.errors import InputError
from tagrel_index.evaluation.evaluate import evaluate
from tagrel_index.features.parts.animations import Animation
from tagrel_index.formats.kinds import Record
from tagrel_index.pipeline.exporting.sidecars import SidecarExport
from tagrel_index.pipeline.questions.explain import explain
from tagrel_index.pipeline.questions.trial import build_trial
from tagrel_index.pipeline.questions.versions import compare_versions
from tagrel_index.pipeline.steps.describe import originals, step
from tagrel_index.store.inputs import images
from tests.features.drawn_files import bound, drawn, filmed, pdf_stream, written_pdf
from tests.pipeline.loading import load, load_rows, states
from tests.pipeline.test_survey import survey_only
from tests.rules import Rules
from tests.service import COLOURS, colour_image


def grey(seed):
    return drawn(seed, (64, 64)).convert("L").convert("RGB")


def coloured(colour, seed):
    return Image.open(io.BytesIO(colour_image(colour, seed)))


def judge(service, key, tag, relevant):
    row = key, tag, relevant
    service.sql("insert into tagrel.judgments (image_key, tag, relevant) values :row", row=row)


def judged(service):
    return service.sql("select image_key, tag from tagrel.judgments order by id")


def found(service, arguments):
    return service.column(f"select image_key from tagrel.search({arguments})")


def groups(service):
    return sorted(
        service.column("select array_agg(image_key order by image_key) from tagrel.duplicates group by group_id")
    )


def best_page(colour, number):
    return f"scans/{colour}{number}.tif#page={2 + number % 3}"


@pytest.fixture(scope="module")
def scanned(new_service, tiny_features, tmp_path_factory):
    """Files of one cover sheet and three pages, of which one has a colour. 0 to 6 of each colour carry it as a keyword.

    blue7 is wrongly tagged red.
    """
    folder = tmp_path_factory.mktemp("parts") / "scans"
    folder.mkdir()
    for place, (colour, number) in enumerate((colour, number) for colour in COLOURS for number in range(8)):
        pages = [grey(0), grey(1 + 2 * place), grey(2 + 2 * place)]
        pages.insert(1 + number % 3, coloured(colour, number))
        (folder / f"{colour}{number}.tif").write_bytes(bound(pages))
    with new_service(features=tiny_features) as service:
        service.configure()
        load(service, folder)
        rows = [f"{colour}{number}.tif,{colour}" for colour in COLOURS for number in range(7)]
        load_rows(service, "tags", "\n".join(["image,tag", *rows, "blue7.tif,red"]))
        service.settle()
        return service.engine.url.database, folder


@pytest.fixture
def scans(new_service, scanned):
    with new_service(template=scanned[0]) as service:
        yield service


def test_a_keyword_is_learned_from_the_page_that_shows_it_and_doubted_only_if_none_does(scans):
    assert set(states(scans).values()) == {"done"}
    assert scans.sql("select * from tagrel._images_by_state()") == [("done", 32 * 5)]
    assert set(scans.column("select version from tagrel.model_versions")) == {1}
    pages = scans.sql("select image_key, tag from tagrel.annotations where image_key ~ '#'")
    assert set(pages) == {(best_page(colour, number), colour) for colour in COLOURS for number in range(8)}
    assert scans.sql("select image_key, tag from tagrel.suspect_tags") == [("scans/blue7.tif", "red")]
    assert scans.annotations("scans/green7.tif") == ["green"]
    assert scans.value("select item from tagrel.images where key = 'scans/red1.tif#page=4'") == "scans/red1.tif"
    assert scans.stale_scores() == scans.stale_annotations() == groups(scans) == []
    Rules(scans).check_feed(scans)


def test_a_truth_may_name_files_and_pages(scans):
    truth = {f"scans/{colour}{number}.tif": colour for colour in COLOURS for number in range(8)}
    truth[best_page("red", 0)] = "red"
    with scans.engine.connect() as db:
        trial = build_trial(scans.bench, db, [Record("", key, (tag, True)) for key, tag in truth.items()])
    result = evaluate(trial)
    assert (result["images"], result["warnings"], result["map"]) == (33, [], 1)
    assert result["mf_samples"] > 0.9
    counts = {row["tag"]: (row["true"], row["tagged"]) for row in result["tags"]}
    assert counts == {"red": (9, 9), "green": (8, 7), "blue": (8, 7), "yellow": (8, 7)}
    left_out = [set(trial.places[split.tested]) for split in trial.splits]
    assert sum(map(len, left_out)) == 33  # no file is in two folds

    judge(scans, "scans/green0.tif#page=1", "green", False)
    survey_only(scans)
    with scans.engine.connect() as db:
        assert build_trial(scans.bench, db, [Record("", "green0.tif", ("green", True))]).judged_overlap == 1


def test_explanations_and_comparisons_count_the_keywords_of_files(scans):
    with scans.engine.connect() as db:
        why = explain(scans.bench, db, images.find(db, best_page("green", 7)).id, ["green"])["green"]
        measures = dict(compare_versions(scans.bench, db, "green", [1]))
    assert why.votes == 7
    assert measures["AUC on today's evidence"] > 0.9


def test_a_yes_to_a_page_gives_back_the_files_doubted_keyword(scans):
    judge(scans, "scans/blue7.tif#page=1", "red", True)
    assert "scans/blue7.tif#page=1" in found(scans, "'{red}', owners_only => true")


def test_every_search_gives_a_file_once_at_its_best_page(scans):
    greens = [best_page("green", number) for number in range(8)]
    assert sorted(found(scans, "'{green}'")) == greens
    paged = [key for skip in (0, 3, 6) for key in found(scans, f"'{{green}}', max_rows => 3, skip_rows => {skip}")]
    assert paged == found(scans, "'{green}'")
    assert sorted(found(scans, f"'{{green}}', except_keys => '{{{greens[0]}}}'")) == greens[1:]
    assert sorted(found(scans, f"like_image => '{greens[0]}', max_rows => 7")) == greens[1:]
    assert len(by_cover := found(scans, "like_image => 'scans/red0.tif#page=1'")) == 31
    assert {key.partition("#")[2] for key in by_cover} == {"page=1"}
    assert len(found(scans, "like_image => 'scans/red0.tif', max_rows => 20")) == 20
    assert sorted(found(scans, "'{green}', like_image => 'scans/red0.tif#page=1'")) == [
        f"scans/green{number}.tif#page=1" for number in range(8)
    ]
    assert found(scans, "'{green3}'") == ["scans/green3.tif"]
    assert found(scans, "'{green3,green}'") == [greens[3]]
    assert len(found(scans, "none_of => '{green}'")) == 24

    client = scans.client()
    assert ">Page 3</span>" in client.get("/", params={"tag": "green"}).text
    page = client.get("/image", params={"key": greens[1]}).text
    assert ("Page 3 of" in page, "which is tagged green" in page, "4 pages" in page) == (True, True, True)
    assert "some part of it" in client.get("/image", params={"key": "scans/green1.tif"}).text


def test_a_yes_to_a_page_counts_for_its_file_and_a_no_to_a_file_for_its_pages(scans):
    before = scans.sql("select image_key, tag, shown from tagrel.image_tags where shown order by 1, 2")
    judge(scans, "scans/red0.tif#page=4", "signed", True)
    judge(scans, "scans/green7.tif", "green", False)
    judge(scans, best_page("yellow", 7), "yellow", False)
    assert (found(scans, "'{signed}'"), "signed" in scans.annotations("scans/red0.tif")) == (
        ["scans/red0.tif#page=4"],
        True,
    )
    assert scans.annotations(best_page("green", 7)) == []
    scans.settle()
    assert scans.annotations("scans/yellow7.tif") == []
    assert len(found(scans, "'{green}'")) == len(found(scans, "'{yellow}'")) == 7
    Rules(scans).check_feed(scans)
    scans.sql("delete from tagrel.judgments")
    scans.settle()
    assert scans.sql("select image_key, tag, shown from tagrel.image_tags where shown order by 1, 2") == before


def test_a_files_yes_is_evidence_only_while_its_pages_yes_is_no_rival(scans):
    def accepted_for_the_file():
        scans.settle()
        return scans.column("""
            select t.name from tagrel.evidence e join tagrel.tags t on t.id = tag_id
            join tagrel.images i on i.id = image_id
            where key = 'scans/red0.tif' and source = 'judgment' and strength > 0
        """)

    judge(scans, "scans/red0.tif", "old", True)
    judge(scans, "scans/red0.tif#page=1", "new", True)
    judge(scans, "scans/red1.tif", "recent", True)
    scans.sql("select tagrel.add_field('age', '{old,recent}')")
    assert accepted_for_the_file() == ["old"]
    scans.sql("select tagrel.alias_tag('new', 'recent')")
    assert accepted_for_the_file() == []
    scans.sql("select tagrel.alias_tag('new', null)")
    assert accepted_for_the_file() == ["old"]
    scans.sql("select tagrel.imply('new', 'recent')")
    assert accepted_for_the_file() == []


def test_one_statement_may_give_files_and_their_pages_new_keys(scans):
    before = scans.column("select key from tagrel.images order by id")
    scans.sql("update tagrel.images set key = '2024/' || key")
    assert scans.column("select key from tagrel.images order by id") == [f"2024/{key}" for key in before]


def test_a_files_keyword_was_put_forward_by_its_owner_for_its_pages_too(scans):
    judge(scans, best_page("red", 0), "red", True)
    judge(scans, best_page("red", 7), "red", True)
    assert scans.column("select proposed_by from tagrel.judgments order by id") == ["owner", "model"]


def test_a_files_sidecar_has_what_its_pages_show(scans, scanned):
    with scans.engine.connect() as db:
        outcomes = SidecarExport(db, pytest.fail).write("annotations")
    assert outcomes == {"changed": 32}
    assert ">green<" in (scanned[1] / "green7.tif.xmp").read_text()


def test_judgments_stay_with_their_pictures_through_edits_and_moves_and_guard_against_pruning(colour_service, tmp_path):
    service, folder = colour_service, tmp_path / "docs"
    (folder / "in").mkdir(parents=True)
    drawn(9).save(folder / "other.png")
    a, b, c, d = (drawn(seed) for seed in range(4))

    def index(path, pages, **options):
        if pages:
            (folder / path).write_bytes(bound(pages))
        counts = load(service, folder, **options)
        service.settle()
        assert set(states(service).values()) == {"done"}
        return counts

    index("a.tif", [b])
    judge(service, "docs/a.tif", "b", False)
    index("a.tif", [a, b, c])
    judge(service, "docs/a.tif#page=3", "c", True)
    assert judged(service) == [("docs/a.tif#page=2", "b"), ("docs/a.tif#page=3", "c")]
    index("a.tif", [c.resize((90, 60)), d, a, b])
    assert judged(service) == [("docs/a.tif#page=4", "b"), ("docs/a.tif#page=1", "c")]

    (folder / "a.tif").rename(folder / "in" / "b.tif")
    assert index(None, None)["moved"] == 1
    assert judged(service) == [("docs/in/b.tif#page=4", "b"), ("docs/in/b.tif#page=1", "c")]
    assert set(service.column("select item from tagrel.images where file_id is not null")) == {"docs/in/b.tif"}
    feed = dict(service.sql("select image_key, tags from tagrel.changes() where not deleted"))
    assert feed == {"docs/in/b.tif": ["c"], "docs/in/b.tif#page=1": ["c"]}

    index("in/b.tif", [c])
    assert (judged(service), len(states(service))) == ([("docs/in/b.tif", "c")], 2)
    index("in/b.tif", [a, c])
    (folder / "in" / "b.tif").unlink()
    (folder / "in").rmdir()
    assert index(None, None, prune=True)["missing"] == 1
    assert index(None, None, prune=True, yes=True)["removed"] == 1
    assert list(states(service)) == ["docs/other.png"]
    assert service.sql("select from tagrel.changes() where not deleted") == []


def test_a_file_that_was_indexed_by_its_first_page_is_completed_and_keeps_its_judgments(colour_service, monkeypatch):
    content = bound([drawn(seed) for seed in range(3)])
    with monkeypatch.context() as earlier:  # a release that took one picture from every file
        earlier.setattr(originals, "open_reader", lambda file: Animation(file.read()))
        colour_service.sql("select tagrel.add_image('old', content => :content, tags => '{map}')", content=content)
        colour_service.settle()
    judge(colour_service, "old", "dog", False)
    revision = (resources.files("tagrel_migrations") / "versions" / "0017_parts.sql").read_text()
    with colour_service.engine.begin() as db:  # the part of the upgrade that changes no table
        db.connection.cursor().execute(revision[revision.index("-- Earlier releases") :])
    colour_service.settle()
    assert states(colour_service) == dict.fromkeys(["old", "old#page=1", "old#page=2", "old#page=3"], "done")
    assert (judged(colour_service), found(colour_service, "'{map}'")) == ([("old#page=1", "dog")], ["old"])
    assert colour_service.value("select count(*) from tagrel.vectors") == 3


def test_uploads_and_inserts_are_split_and_what_is_bad_fails_under_its_own_name(colour_service, monkeypatch):
    service, client = colour_service, colour_service.client()
    monkeypatch.setattr(step, "MOST_PARTS", 2)
    clip = filmed([(drawn(1), 1.5), (drawn(2), 1)])
    assert client.post("/api/v1/images", files={"file": ("clip.mp4", clip)}, data={"owner": "Ann"}).status_code == 202
    assert client.post("/api/v1/images", files={"file": ("cut.pdf", b"%PDF-1.4\n")}).status_code == 415
    bad = pdf_stream(b"/Subtype/Image/Width 9/Height 9/ColorSpace/DeviceRGB/BitsPerComponent 8/Filter/DCTDecode", b"x")
    scan = b"/Resources<</XObject<</Scan 3 0 R>>>>", b"200 0 0 100 0 0 cm /Scan Do"
    given = {
        "torn": written_pdf([(b"", b"0 0 50 50 re f"), scan], more=[bad]),
        "one": bound([drawn(3)], "PDF"),
        "taken": bound([drawn(4), drawn(5)]),
        "taken#page=2": colour_image("red"),
    }
    insert = "insert into tagrel.images (key, content) select * from unnest(:keys, :contents)"
    service.sql(insert, keys=list(given), contents=list(given.values()))
    service.settle()
    assert states(service) == {
        **dict.fromkeys(["uploads/clip.mp4", "uploads/clip.mp4#t=0", "uploads/clip.mp4#t=1.5"], "done"),
        **dict.fromkeys(["torn", "torn#page=1", "one", "taken#page=2"], "done"),
        **dict.fromkeys(["torn#page=2", "taken"], "failed"),
    }
    errors = dict(service.sql("select image_key, error from tagrel.failures"))
    assert ("page is damaged" in errors["torn#page=2"], "'taken#page=2'" in errors["taken"]) == (True, True)
    assert service.value("select tagrel.retry_failures('torn')") == 1
    assert found(service, "owner => 'Ann'") == ["uploads/clip.mp4"]
    with service.engine.connect() as db, originals.Originals(db) as opened:
        [scene] = images.sources(db, [images.find(db, "uploads/clip.mp4#t=1.5").id])
        assert np.abs(np.asarray(opened.picture(scene, 2000), float) - np.asarray(drawn(2))).mean() < 14


def test_a_table_may_name_a_page_before_its_file_is_split(colour_service, tmp_path):
    (folder := tmp_path / "docs").mkdir()
    (folder / "a.pdf").write_bytes(bound([drawn(1), drawn(2)], "PDF"))
    load(colour_service, folder)
    load_rows(colour_service, "tags", "image,tag\na.pdf#page=2,map\n")
    colour_service.settle()
    with pytest.raises(InputError, match="page=9' is not an imported image"):
        load_rows(colour_service, "tags", "image,tag\na.pdf#page=9,map\n")
    load_rows(colour_service, "tags", "image,tag\na.pdf#page=1,cover\n")
    colour_service.settle()
    assert set(states(colour_service).values()) == {"done"}
    assert found(colour_service, "'{map}', among => '{docs/a.pdf}'") == ["docs/a.pdf#page=2"]
    assert found(colour_service, "'{cover,a.pdf}'") == ["docs/a.pdf#page=1"]


def test_the_first_page_of_a_file_that_has_no_others_is_the_file(colour_service, tmp_path):
    (folder := tmp_path / "docs").mkdir()
    (folder / "a.pdf").write_bytes(bound([drawn(1)], "PDF"))
    load(colour_service, folder)
    for tag in ("before", "after"):
        load_rows(colour_service, "tags", f"image,tag\na.pdf#page=1,{tag}\n")
        colour_service.settle()
    assert states(colour_service) == {"docs/a.pdf": "done"}
    assert found(colour_service, "'{before,after}'") == ["docs/a.pdf"]


def test_the_pages_of_an_attached_row_follow_it(colour_service):
    service = colour_service
    service.sql("create table docs (id text primary key, file bytea, product text)")
    service.sql("insert into docs values ('a', :content, null)", content=bound([drawn(1), drawn(2)], "PDF"))
    service.sql("select tagrel.attach('docs', 'id', content_column => 'file', item_column => 'product')")
    service.settle()
    judge(service, "a#page=2", "signed", True)
    service.sql("update docs set id = 'b', product = 'P1'")
    service.settle()
    assert service.sql("select key, item from tagrel.images order by 1") == [
        ("b", "P1"),
        ("b#page=1", "P1"),
        ("b#page=2", "P1"),
    ]
    assert service.sql("select id, tag from docs join tagrel.annotations on image_key = id") == [("b", "signed")]
    service.sql("delete from tagrel.judgments; insert into tagrel.captions values ('b#page=1', 'Cover')")
    service.sql("select tagrel.detach('docs'); select tagrel.attach('docs', 'id', content_column => 'file')")
    assert service.sql("table tagrel.captions") == [("b#page=1", "Cover")]
    service.sql("delete from docs")
    assert found(service, "'{signed}'") == []
    service.settle()
    assert service.sql("table tagrel.images") == []


def test_files_are_copies_only_if_all_their_pages_are(colour_service):
    cover, a, b = (drawn(seed) for seed in range(3))
    given = {
        "one": bound([cover, a]),
        "one as PDF": bound([cover, Image.new("RGB", a.size, "white"), a], "PDF", quality=95, subsampling=0),
        "two": bound([cover, b]),
        "b": bound([b]),
        **{f"b {turn}": bound([b.transpose(turn)]) for turn in range(7)},
    }
    insert = "insert into tagrel.images (key, content) select * from unnest(:keys, :contents)"
    colour_service.sql(insert, keys=list(given), contents=list(given.values()))
    colour_service.settle()
    assert groups(colour_service) == [["b", *(f"b {turn}" for turn in range(7)), "two#page=2"], ["one", "one as PDF"]]

    colour_service.sql("insert into tagrel.judgments values ('one as PDF#page=3', 'chart', true)")
    assert colour_service.sql("select tagrel.keep_copy('one'), tagrel.keep_copy('b')") == [(1, 7)]
    assert colour_service.column("select image_key from tagrel.judgments") == ["one#page=2"]
    colour_service.settle()
    assert groups(colour_service) == [["b", "two#page=2"]]
