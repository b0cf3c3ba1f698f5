"""The text vectors that come with the package, against the words and the models that they were made from."""

import numpy as np
import pytest

from tagrel_index.evidence.fields import name_text
from tagrel_index.evidence.starters import starter_words, translations
from tagrel_index.features import starter_vectors
from tagrel_index.features.extractor import Places
from tagrel_index.features.extractors.siglip import Siglip
from tagrel_index.features.extractors.siglip2 import Siglip2
from tagrel_index.features.reading_gate import PHRASES
from tests.features.test_pretrained import CACHE


@pytest.mark.parametrize("kind", [Siglip, Siglip2])
def test_the_starter_words_of_every_language_need_no_text_model(kind, tmp_path):
    extractor = kind(Places(tmp_path / "cache", tmp_path / "no models here"))
    for language in ["en", *translations()]:
        vectors = extractor.embed_names([name_text(english) for english in starter_words(language).values()])
        np.testing.assert_allclose(np.linalg.norm(vectors, axis=1), 1, rtol=1e-5)
    assert extractor.embed_names(PHRASES).any(axis=1).all()
    assert not (tmp_path / "cache").exists()


@pytest.mark.parametrize("kind", [Siglip, pytest.param(Siglip2, marks=pytest.mark.slow)])
def test_they_are_what_the_model_gives_and_mix_with_other_texts(kind):
    extractor, (first, *others) = kind(Places(CACHE)), list(starter_vectors.known(kind.name))[::100]
    texts = [first, "a dog in the snow", *others]
    cosines = (extractor.embed_names(texts) * extractor.read_texts(texts)).sum(axis=1)
    assert cosines.min() > 0.995
