"""SigLIP 2. The real model is a download of 1.5 GB, so only a slow test runs it."""

import json

import numpy as np
import pytest
from PIL import Image

from tagrel_index.features import word_pieces
from tagrel_index.features.extractor import Places
from tagrel_index.features.extractors.siglip2 import Siglip2
from tagrel_index.pipeline.configure import begin_set, first_set_name
from tests.features.test_pretrained import CACHE


@pytest.mark.slow
def test_colours_are_told_apart_by_their_names_in_any_script():
    extractor = Siglip2(Places(CACHE))
    images = extractor.describe_all([Image.new("RGB", (40, 30), colour) for colour in ("red", "blue")])
    *names, unreadable = extractor.embed_names(["ROT", "blau", "红色", "蓝色", "красный", "синий", "?!"])
    cosines = (np.array(names) @ images.T).reshape(3, 2, 2)  # by language, name and image
    assert cosines.argmax(axis=1).tolist() == [[0, 1]] * 3
    assert not unreadable.any()


def test_pieces_on_disk_are_merged_in_the_order_of_their_ranks(tmp_path):
    space = word_pieces.SPACE
    pieces = [*(f"<0x{byte:02X}>" for byte in range(256)), space, "a", "b", "c", "ab", "bc", f"{space}a"]
    merges = [["b", "c"], ["a", "b"], [space, "a"]]
    vocabulary = {piece: number for number, piece in enumerate(pieces)}
    description = {
        "version": "1.0",
        "added_tokens": [],
        "normalizer": {"type": "Replace", "pattern": {"String": " "}, "content": space},
        "model": {"type": "BPE", "byte_fallback": True, "vocab": vocabulary, "merges": merges},
    }
    (tmp_path / "tokenizer.json").write_text(json.dumps(description))
    word_pieces.store_pieces(tmp_path / "tokenizer.json", tmp_path / "pieces.sqlite")
    found = [pieces[number] for number in word_pieces.encode(tmp_path / "pieces.sqlite", "abc ab acé")]
    assert found == ["a", "bc", space, "ab", f"{space}a", "c", "<0xC3>", "<0xA9>"]


@pytest.mark.parametrize(
    ("language", "in_the_folder", "expected"),
    [
        ("en", None, "regions"),
        ("en", [], "regions"),
        ("en", ["siglip", "siglip2"], "regions"),
        ("en", ["siglip"], "siglip+dinov2"),
        ("ja", ["siglip"], "regions"),
    ],
)
def test_a_new_collection_takes_it_unless_the_machine_was_given_only_the_older_model(
    service, tmp_path, language, in_the_folder, expected
):
    for name in in_the_folder or []:
        (tmp_path / f"{name}-base-patch16-224").mkdir()
        (tmp_path / f"{name}-base-patch16-224" / "model.safetensors").touch()
    settings = service.settings.model_copy(update={"model_folder": None if in_the_folder is None else tmp_path})
    service.configure(language=language)
    with service.engine.connect() as db:
        assert first_set_name(db, settings) == expected


def test_a_collection_that_has_features_keeps_them(service):
    with service.engine.begin() as db:
        begin_set(db, service.settings, "siglip+dinov2")
    service.configure(max_tags=3)
    assert service.sql("select name, state from tagrel.feature_sets") == [("siglip+dinov2", "active")]
