import os
import shutil

import pytest

from tagrel_index.errors import InputError
from tests.features.tiny_model import write_tiny_model
from tests.pipeline.loading import load, load_rows, states
from tests.service import colour_image

SIDECAR = """<x:xmpmeta xmlns:x="adobe:ns:meta/"><rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#">
<rdf:Description xmlns:dc="http://purl.org/dc/elements/1.1/"><dc:subject><rdf:Bag>{}</rdf:Bag></dc:subject>
<dc:creator><rdf:Seq><rdf:li>Ann</rdf:li></rdf:Seq></dc:creator></rdf:Description></rdf:RDF></x:xmpmeta>"""


def test_bad_files_are_named_and_the_rest_finish(colour_service, photos):
    (photos / "red1.png").write_bytes(b"")
    (photos / "red2.png").write_bytes(colour_image("red")[:90])
    load(colour_service, photos)
    (photos / "red3.png").rename(photos.parent / "away.png")
    colour_service.settle()
    failures = dict(colour_service.sql("select image_key, error from tagrel.failures"))
    assert failures.keys() == {"photos/red1.png", "photos/red2.png", "photos/red3.png"}
    assert "empty" in failures["photos/red1.png"]
    assert "No such file" in failures["photos/red3.png"]
    assert sorted(states(colour_service).values()) == ["done"] * 57 + ["failed"] * 3
    (photos / "red1.png").write_bytes(colour_image("red"))
    (photos.parent / "away.png").rename(photos / "red3.png")
    load(colour_service, photos)
    colour_service.settle()
    assert colour_service.column("select image_key from tagrel.failures") == ["photos/red2.png"]


def test_an_image_that_earns_no_tag_is_done_and_stays_done(colour_service, photos):
    load(colour_service, photos)
    colour_service.settle()
    assert set(states(colour_service).values()) == {"done"}
    assert load(colour_service, photos) == {"unchanged": 60}
    assert colour_service.sql("table tagrel.jobs") == []


def test_a_second_run_notices_new_changed_moved_and_removed_files(indexed, photos):
    indexed.sql("insert into tagrel.judgments values ('photos/red14.png', 'mine', true)")
    (photos / "sub").mkdir()
    (photos / "red14.png").rename(photos / "sub" / "moved.png")
    (photos / "red13.png").write_bytes(colour_image("blue", 99))
    (photos / "new.png").write_bytes(colour_image("green", 99))
    (photos / "red12.png").unlink()
    assert load(indexed, photos) == {"new": 1, "changed": 1, "moved": 1, "missing": 1, "unchanged": 57}
    indexed.settle()
    assert indexed.annotations("photos/sub/moved.png") == ["mine", "red"]
    assert indexed.annotations("photos/red13.png") == ["blue"]
    assert indexed.annotations("photos/red12.png") == ["red"]
    assert load(indexed, photos, prune=True)["removed"] == 1
    assert "photos/red12.png" not in states(indexed)


def test_an_unmounted_disk_wipes_nothing(indexed, photos):
    shutil.rmtree(photos)
    photos.mkdir()
    with pytest.raises(InputError, match="mounted"):
        load(indexed, photos, prune=True)
    assert len(states(indexed)) == 60


def test_a_second_folder_of_the_same_name_needs_another(indexed, photos, tmp_path):
    twin = shutil.copytree(photos, tmp_path / "elsewhere" / "photos")
    with pytest.raises(InputError, match="--name"):
        load(indexed, twin)
    assert load(indexed, twin, relocate=True) == {"changed": 60}
    assert load(indexed, photos, name="old") == {"new": 60}


def test_keywords_follow_their_sidecar_and_leave_other_tags(indexed, photos):
    tags = "select tag from tagrel.user_tags where image_key = 'photos/red0.png' order by 1"
    for keywords in (["one", "two"], ["three", "two"]):
        (photos / "red0.png.xmp").write_text(SIDECAR.format("".join(f"<rdf:li>{word}</rdf:li>" for word in keywords)))
        load(indexed, photos)
        assert indexed.column(tags) == sorted(["red", *keywords])
    assert indexed.value("select owner from tagrel.images where key = 'photos/red0.png'") == "Ann"


def test_odd_names_and_links_are_indexed(colour_service, photos, tmp_path):
    folder = tmp_path / "odd"
    folder.mkdir()
    for number, name in enumerate([b"cafe\xcc\x81.png", b"latin\xe9.png", b"a 'b\";%s\n.PNG"]):
        (folder / os.fsdecode(name)).write_bytes(colour_image("red", number))
    (folder / "link.png").symlink_to(photos / "red0.png")
    (folder / "loop").symlink_to(folder)
    load(colour_service, folder)
    assert load_rows(colour_service, "tags", "image,tag\ncaf\u00e9.png,x\n").added == 1
    colour_service.settle()
    assert list(states(colour_service).values()) == ["done"] * 4


def test_copied_images_need_no_file(colour_service, photos):
    load(colour_service, photos, copy=True)
    shutil.rmtree(photos)
    colour_service.settle()
    assert set(states(colour_service).values()) == {"done"}


def test_rows_may_name_an_image_in_any_unambiguous_way(colour_service, photos):
    load(colour_service, photos)
    names = [
        "photos/red0.png",
        "red0.png",
        "red0",
        "RED0.PNG",
        r".\red0.png",
        f"{photos}/red0.png",
        r"C:\x\photos\red0.png",
    ]
    load_rows(colour_service, "tags", "image,tag\n" + "".join(f"{name},t{n}\n" for n, name in enumerate(names)))
    assert colour_service.column("select image_key from tagrel.user_tags") == ["photos/red0.png"] * len(names)


def test_an_ambiguous_name_is_refused_unless_a_folder_settles_it(colour_service, photos, tmp_path):
    load(colour_service, photos)
    load(colour_service, shutil.copytree(photos, tmp_path / "copy"))
    with pytest.raises(InputError, match=r"row 2: 'red0.png' fits several images \(copy/red0.png, photos/red0.png\)"):
        load_rows(colour_service, "tags", "image,tag\nred0.png,x\n")
    load_rows(colour_service, "tags", "image,tag\nred0.png,x\n", folder="copy")
    assert colour_service.value("select image_key from tagrel.user_tags") == "copy/red0.png"


def test_unknown_images_stop_an_import_or_are_listed(colour_service, photos):
    load(colour_service, photos)
    text = "image,query,clicks\nred0,red,2\nnope,red,1\nnever,red,1\n"
    with pytest.raises(InputError, match=r"row 3: 'nope' is not an imported image \(2 such rows"):
        load_rows(colour_service, "clicks", text)
    assert colour_service.sql("table tagrel.clicks") == []
    listed = []
    imported = load_rows(colour_service, "clicks", text, on_bad_row=listed.append)
    assert (imported.added, imported.unknown, len(listed)) == (1, 2, 2)


@pytest.mark.parametrize(
    ("kind", "text", "added"),
    [
        ("clicks", "image,query,clicks\nred0,red,2\nred0,red,2\n", 2),
        ("searches", "image,query,rank,engine\nred0,red,2,bing\nred0,red,2,bing\n", 1),
        ("judgments", "image,tag,relevant\nred0,red,1\nred0,Red,0\n", 1),
        ("tags", "image,tag\nred0,red\nred0.png,red\n", 1),
    ],
)
def test_importing_a_file_twice_adds_nothing(colour_service, photos, kind, text, added):
    load(colour_service, photos)
    assert [load_rows(colour_service, kind, text).added for _ in range(2)] == [added, 0]


def test_tags_edited_while_the_job_runs_win_and_are_scored(indexed, monkeypatch):
    from tagrel_index.features.parts import animations

    def edit_then_decode(content, size):
        indexed.sql("update tagrel.user_tags set tag = 'blue' where image_key = 'late'")
        return real(content, size)

    real = animations.decode
    monkeypatch.setattr(animations, "decode", edit_then_decode)
    indexed.sql("select tagrel.add_image('late', content => :content, tags => '{green}')", content=colour_image("red"))
    indexed.settle()
    assert indexed.column("select tag from tagrel.relevance where image_key = 'late' and user_tagged") == ["blue"]


def test_a_new_feature_set_is_built_beside_the_old_and_then_switched(indexed, photos, tmp_path):
    (photos / "red14.png").unlink()  # its stored preview serves instead
    indexed.configure(features=f"onnx:{write_tiny_model(tmp_path / 'finer.onnx', shape=(1, 3, 64, 64))}")
    widths = """
        select distinct width from tagrel.feature_sets f join tagrel.models m on f.id = feature_set_id
        join tagrel._active_models on model_id = m.id
    """
    seen = []
    while indexed.step():
        seen.append(indexed.value(widths))
        assert indexed.annotations("photos/red14.png") == ["red"]
    assert (seen[0], seen[-1]) == (48, 192)
    assert seen == sorted(seen)
    assert indexed.sql("select distinct length(vector), count(*) from tagrel.vectors group by 1") == [(4 * 192, 60)]
    assert indexed.stale_scores() == []


def test_sift_learns_its_codebook_into_the_database(new_service, shared_data, tmp_path):
    folder = tmp_path / "photos"
    folder.mkdir()
    for number in range(1, 25):
        shutil.copy(shared_data / "mirflickr" / "collection" / f"im{number}.jpg", folder)
    with new_service() as service:
        service.configure(features="sift2013")
        load(service, folder)
        load_rows(service, "tags", "image,tag\n" + "".join(f"im{number},x\n" for number in range(1, 9)))
        service.settle()
        assert service.sql("select width, length(codebook) > 0 from tagrel.feature_sets") == [(1024, True)]
        assert service.value("select details #>> '{recipe,kernel}' from tagrel.model_versions") == "intersection"
