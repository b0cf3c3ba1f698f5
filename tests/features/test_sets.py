import numpy as np
import pytest

from tagrel_index.errors import InputError
from tagrel_index.features.extractor import unit
from tagrel_index.features.sets import feature_set
from tagrel_index.store.jobs import job_queue
from tests.features.reference_vectors import join_reference, name_rows
from tests.service import colour_image


@pytest.mark.parametrize("name", ["", "clip", "siglip+", "dinov2+dinov2", "onnx", "dinov2:big"])
def test_an_unknown_name_lists_the_choices(tmp_path, name):
    with pytest.raises(InputError, match="dinov2, dinov2-base, onnx:PATH, regions, sift2013, sift2014, siglip"):
        feature_set(name, None, tmp_path)


def test_histograms_are_not_joined_to_embeddings(tmp_path):
    with pytest.raises(InputError, match="cannot be joined"):
        feature_set("sift2013+dinov2", None, tmp_path)


def test_identities_differ_between_sets_and_not_between_machines(tmp_path):
    names = ["siglip+dinov2", "dinov2+siglip", "siglip", "dinov2", "sift2013", "sift2014"]
    identities = [feature_set(name, None, tmp_path).identity for name in names]
    assert len(set(identities)) == len(names)
    assert identities == [feature_set(name, tmp_path, tmp_path / "other").identity for name in names]


def test_a_set_without_a_text_model_says_which_to_use(tmp_path):
    features = feature_set("dinov2", None, tmp_path)
    assert not features.has_names
    with pytest.raises(InputError, match="siglip"):
        features.embed_names(["dog"])


def test_name_rows_give_the_cosine_with_the_siglip_half():
    siglip, dinov2, texts = unit(np.random.default_rng(0).normal(size=(3, 4, 768)))
    np.testing.assert_allclose(join_reference(siglip, dinov2) @ name_rows(texts).T, siglip @ texts.T, atol=1e-6)


def test_a_set_whose_model_cannot_be_had_does_not_hold_up_the_next(new_service, tiny_features, tmp_path):
    with new_service(model_folder=tmp_path, cache=tmp_path) as service:
        service.sql("select tagrel.add_image('red', content => :png)", png=colour_image("red"))
        service.settle()
        assert service.column("select state from tagrel.image_status") == ["pending"]
        service.configure(features=tiny_features)
        with service.engine.begin() as db:
            job_queue.unblock(db)
        service.settle()
        assert service.column("select state from tagrel.image_status") == ["done"]
        assert service.column("select name from tagrel.feature_sets where state = 'active'") == [tiny_features]
