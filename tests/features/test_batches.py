"""A GPU gets a job's pictures in one call. A small model on the CPU stands in for it."""

import numpy as np

from tagrel_index.features.decoding import decode
from tagrel_index.features.extractors.user_model import UserModel
from tagrel_index.features.sets import feature_set
from tests.service import COLOURS, colour_image


def test_a_batch_gives_each_image_its_own_vector_and_a_bad_file_fails_alone(colour_service, tiny_features, monkeypatch):
    sizes, real = [], UserModel.describe_all

    def describe_all(self, images, codebook):
        sizes.append(len(images))
        return real(self, images, codebook)

    monkeypatch.setattr(UserModel, "batches", True)
    monkeypatch.setattr(UserModel, "describe_all", describe_all)
    contents = {"empty": b"no picture"} | {colour: colour_image(colour) for colour in COLOURS}
    sql = "insert into tagrel.images (key, content) select * from unnest(:keys, :contents)"
    colour_service.sql(sql, keys=list(contents), contents=list(contents.values()))
    colour_service.settle()

    assert sizes == [len(COLOURS)]
    assert colour_service.column("select image_key from tagrel.failures") == ["empty"]
    stored = dict(colour_service.sql("select key, vector from tagrel.images i join tagrel.vectors on image_id = i.id"))
    features = feature_set(tiny_features, None, colour_service.home)
    for colour in COLOURS:
        np.testing.assert_allclose(np.frombuffer(stored[colour], "<f4"), features.describe(decode(contents[colour])))
