"""The tag's name as evidence, through an image-text model."""

import unicodedata
from collections.abc import Callable, Sequence
from functools import cache

import numpy as np

from tagrel_index.arrays import Floats
from tagrel_index.evidence.starters import starter_words
from tagrel_index.evidence.words import ENGLISH

# Each language's word for "something", and its phrases. All but the English are model-translated.
_PHRASES = {
    "en": ("something", "a photo with {} in it", "a photo with {} in the background"),
    "de": ("etwas", "ein foto mit {}", "ein foto mit {} im hintergrund"),
    "fr": ("quelque chose", "une photo avec {}", "une photo avec {} en arrière-plan"),
    "es": ("algo", "una foto con {}", "una foto con {} en el fondo"),
    "pl": ("coś", "zdjęcie, na którym jest {}", "zdjęcie, w tle {}"),
    "ru": ("что-то", "фото, на котором есть {}", "фото, на заднем плане {}"),
    "zh": ("东西", "一张有{}的照片", "一张背景中有{}的照片"),
    "ja": ("何か", "{}が写っている写真", "背景に{}が写っている写真"),
}
_CONTRAST = 0.7


def scene_vectors(embed: Callable[[Sequence[str]], Floats], texts: Sequence[str], language: str = ENGLISH) -> Floats:
    """`Names.scenes` for these names or descriptions in this language, given the function that embeds text.

    A bare name finds pictures of its subject. These phrases also find it as a minor part of a scene, once most of what
    the same phrases say about "something" is taken away.
    """
    pairs = [_phrases(text, language) for text in texts]
    phrases = list(dict.fromkeys(phrase for own in pairs for pair in own for phrase in pair if phrase is not None))
    vectors = dict(zip(phrases, embed(phrases), strict=True))
    scenes = [
        np.mean([vectors[named] - (_CONTRAST * vectors[vague] if vague else 0) for named, vague in own], axis=0)
        for own in pairs
    ]
    return np.array(scenes, dtype=np.float32)


def _phrases(text: str, language: str) -> list[tuple[str, str | None]]:
    """The phrases around the text, each with the same phrase around "something".

    The model knows the English ones best. But in them alone it reads a word in Latin letters as English: a Polish
    "pies" is then no dog. So the language's own join them, and a language that has none gets the bare text.
    """
    if language == ENGLISH or text in _english_starters(language):
        languages = [ENGLISH]
    elif language in _PHRASES:
        languages = [ENGLISH, language]
    elif any(unicodedata.name(letter, "").startswith("LATIN") for letter in text):
        return [(text, None)]
    else:
        languages = [ENGLISH]
    wordings = (_PHRASES[code] for code in languages)
    return [(phrase.format(text), phrase.format(something)) for something, *own in wordings for phrase in own]


@cache
def _english_starters(language: str) -> frozenset[str]:
    """The English that is read in place of the language's starter words, less any that is one of those words too."""
    words = starter_words(language)
    return frozenset(words.values()) - {word.lower() for word, english in words.items() if word.lower() != english}
