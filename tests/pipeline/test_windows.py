"""A collection whose features have windows, from its pictures to `tag_boxes`."""

import numpy as np

from tagrel_index.features.decoding import decode
from tagrel_index.features.sets import feature_set
from tagrel_index.pipeline.configure import first_set_name
from tagrel_index.store.inputs import windows
from tests.features import tiny_windows
from tests.features.drawn_files import typeset
from tests.pipeline.test_vocabulary_file import exported, take
from tests.service import colour_image

TAGS = {"red": "berry", "green": "leaf", None: None}
SCENES = {f"{thing}{n}": (thing, *tiny_windows.scene(thing, [n, k])) for k, thing in enumerate(TAGS) for n in range(14)}
TAGGED = {f"{thing}{n}": tag for thing, tag in TAGS.items() if tag for n in range(11)}


def boxes(service, tag):
    sql = "select image_key, array[xmin, ymin, xmax, ymax] from tagrel.tag_boxes where tag = :tag"
    return dict(service.sql(sql, tag=tag))


def test_a_collection_moves_to_windows_and_then_says_where(colour_service, monkeypatch, tmp_path, new_service):
    service, name = colour_service, tiny_windows.install(monkeypatch)
    service.add_pictures({key: content for key, (_, content, _) in SCENES.items()})
    sql = "insert into tagrel.user_tags (image_key, tag) select * from unnest(:keys, :tags)"
    service.sql(sql, keys=list(TAGGED), tags=list(TAGGED.values()))
    service.settle()
    assert not service.sql("table tagrel.tag_boxes")

    service.configure(features=name)
    service.sql("select tagrel.add_tag('blue')")
    service.settle()
    uploads = {"new blue": tiny_windows.scene("blue", 7), "new red": tiny_windows.scene("red", 8)}
    service.add_pictures({key: content for key, (content, _) in uploads.items()})
    service.settle()

    assert service.sql("select name from tagrel.feature_sets where state = 'active'") == [(name,)]
    assert not service.stale_scores()
    expected = {key: box for key, (thing, _, box) in SCENES.items() if thing == "red"} | {
        "new red": uploads["new red"][1]
    }
    found = boxes(service, "berry")
    assert found.keys() == expected.keys()
    np.testing.assert_allclose([found[key] for key in expected], list(expected.values()), atol=1 / 12 + 0.01)
    by_name = service.value(
        "select box from tagrel._places join tagrel.images i on id = image_id where (key, name) = ('new blue', 'blue')"
    )
    np.testing.assert_allclose(by_name, uploads["new blue"][1], atol=1 / 12 + 0.01)

    # The stored windows are the features' own, follow a new picture, and go with their image.
    service.sql("update tagrel.images set content = :content where key = 'red13'", content=uploads["new red"][0])
    service.sql("delete from tagrel.images where key = 'red12'")
    service.settle()
    assert boxes(service, "berry")["red13"] == boxes(service, "berry")["new red"]
    assert service.value("select count(*) from tagrel.windows") == len(SCENES) + 1
    [(image, set_id, size)] = service.sql(
        """
        select image_id, feature_set_id, octet_length(signs) + octet_length(boxes)
        from tagrel.windows join tagrel.images i on i.id = image_id where key = 'red13'
        """
    )
    with service.engine.connect() as db:
        gone, stored = windows.read(db, set_id, np.array([10**9, image]))
    assert stored == feature_set(name, None, tmp_path).look(decode(uploads["new red"][0]))[1]
    assert size <= 6000
    assert not gone["signs"].any()

    # A correction is scored from the workers' files, which must have the windows.
    service.sql("insert into tagrel.judgments values ('None0', 'berry', false), ('red11', 'berry', true)")
    service.settle()
    assert not service.stale_scores()

    with new_service() as other:
        take(other, exported(service))
        other.add_pictures({"new red": uploads["new red"][0]})
        other.settle()
        assert boxes(other, "berry") == {"new red": boxes(service, "berry")["new red"]}


def test_thumbnails_get_the_features_without_windows(service):
    service.add_pictures({"broken": b"no picture", "small": colour_image("red"), "tiny": colour_image("blue")})
    service.add_pictures({"large": SCENES["red0"][1]})
    with service.engine.connect() as db:
        assert first_set_name(db, service.settings) == "siglip2+dinov2"
    service.add_pictures({key: SCENES[key][1] for key in ("red1", "red2")})
    with service.engine.connect() as db:
        assert first_set_name(db, service.settings) == "regions"


def test_a_logo_among_documents_does_not_make_them_thumbnails(service):
    service.add_pictures({"logo": colour_image("red"), "a.pdf": typeset("a letter"), "b.pdf": typeset("a bill")})
    with service.engine.connect() as db:
        assert first_set_name(db, service.settings) == "regions"
