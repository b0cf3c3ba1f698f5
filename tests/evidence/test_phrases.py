import pytest

from tagrel_index.evidence.phrases import Phrases, forms, searchable_terms
from tagrel_index.evidence.starters import starter_words, translations
from tagrel_index.evidence.synonyms import likely_aliases
from tagrel_index.evidence.words import language_code, terms, vocabulary_words

SHOP = ["colour:Blue", "colour:Navy Blue", "type:Shirts", "type:Tshirts", "type:Sports Shoes", "use:Sports", "size:S"]
MENTIONS = [
    ("en", SHOP, "Men's Navy Blue T-shirt", ["colour:Navy Blue", "type:Tshirts"]),
    ("en", SHOP, "blue t shirt", ["colour:Blue", "type:Tshirts"]),
    ("en", SHOP, "navy blue and blue shirt", ["colour:Navy Blue", "colour:Blue", "type:Shirts"]),
    ("en", SHOP, "sports shoe, size S", ["type:Sports Shoes", "use:Sports", "size:S"]),
    ("en", ["shirt"], "T-shirt", []),
    ("en", ["hot dog", "dog", "hot"], "hot dogs", ["hot dog"]),
    ("en", ["flip flops", "sunglasses", "acorn"], "flipflops, sun glasses and a corn", ["flip flops", "sunglasses"]),
    ("en", ["park", "animal", "woman"], "women parking an animation", ["woman"]),
    ("de", ["Haus", "Hund", "Straße"], "Häuser mit Hunden in den Strassen", ["Haus", "Hund", "Straße"]),
    ("de", ["Küche", "Kuchen"], "ein Kuchen", ["Kuchen"]),
    ("es", ["país", "perro"], "perros de otros países", ["país", "perro"]),
    ("fr", ["cheval", "eau"], "les chevaux dans l'eau", ["cheval", "eau"]),
    ("pl", ["kwiat"], "bukiet kwiatów", ["kwiat"]),
    ("ru", ["собака"], "игры для собаки", ["собака"]),
    ("ja", ["東京", "東京タワー", "夜景"], "東京タワーの夜景", ["東京タワー", "夜景"]),
    ("zh", ["狗", "热狗"], "好吃的热狗", ["热狗"]),
]


@pytest.mark.parametrize(("language", "tags", "text", "expected"), MENTIONS)
def test_a_text_mentions_the_longest_tags_in_any_form(language, tags, text, expected):
    assert sorted(Phrases(zip(tags, tags, strict=True), language).find(text)) == sorted(expected)
    stored = set(searchable_terms(text, language))  # by which the database finds the text for a new tag
    assert all(any(stored.issuperset(form) for form in forms(tag, language)) for tag in expected)


def test_the_words_of_a_mentioned_tag_are_not_unknown():
    unknown = Phrases(zip(SHOP, SHOP, strict=True)).unknown_words("Puma Navy Blue T-shirt, pack of 3")
    assert list(unknown.values()) == ["puma", "pack"]


def test_stop_words_are_those_of_the_language():
    assert list(vocabulary_words("la bandera de mi país", "es").values()) == ["bandera", "país"]
    assert list(vocabulary_words("люди и дом", "ru").values()) == ["люди", "дом"]


def test_a_language_is_given_by_its_code_or_name():
    assert {language_code(given) for given in ("de", "DE", "de-AT", "de_CH", "German")} == {"de"}
    with pytest.raises(ValueError, match="two-letter code"):
        language_code("klingon")


@pytest.mark.parametrize("language", ["de", "fr", "es", "pl", "ru", "zh", "ja"])
def test_every_starter_word_has_a_translation_of_its_own(language):
    words = translations()[language]
    assert list(words.values()) == list(starter_words("en"))
    assert len({terms(word, language) for word in words}) == len(words)


def test_forms_and_translations_are_proposed_as_aliases_of_the_commonest():
    examples = {"dog": 9, "dogs": 3, "Hund": 2, "狗": 1, "café": 5, "cafe": 1, "sun set": 1, "sunset": 7}
    unrelated = {"c": 3, "c++": 2, "boot": 4, "boat": 5, "a:red": 2, "b:red": 2, "cat": 0, "cats": 0}
    assert set(likely_aliases(examples | unrelated)) == {
        ("dogs", "dog", "spelling"),
        ("Hund", "dog", "translation"),
        ("狗", "dog", "translation"),
        ("cafe", "café", "spelling"),
        ("sun set", "sunset", "spelling"),
    }
    assert set(likely_aliases({"Hunde": 3, "Hund": 5, "dogs": 1}, "de")) == {
        ("Hunde", "Hund", "spelling"),
        ("dogs", "Hund", "translation"),
    }


def test_an_english_word_is_not_taken_for_a_foreign_one_that_is_spelled_alike():
    foreign = {"hut": "hat", "pain": "bread", "herd": "stove", "paw": "peacock", "collar": "necklace", "pies": "dog"}
    assert likely_aliases(dict.fromkeys(foreign, 2) | dict.fromkeys(foreign.values(), 5)) == []
    assert likely_aliases({"Hut": 5, "hat": 2}, "de") == [("hat", "Hut", "translation")]


@pytest.mark.parametrize("given", ["no", "nb", "nn", "nb-NO", "Norwegian"])
def test_norwegian_has_a_stemmer_and_stop_words_under_every_name(given):
    assert vocabulary_words("hundene og ikke", language_code(given)) == {"hund": "hundene"}


def test_turkish_keeps_its_two_kinds_of_i_apart():
    phrases = Phrases([(tag, tag) for tag in ("istanbul", "ışık", "kir")], "tr")
    assert phrases.find("İSTANBUL IŞIKLARI KIR") == ["istanbul", "ışık"]
    assert list(vocabulary_words("NASIL İZMİR", "tr").values()) == ["izmir"]
    assert terms("İstanbul IRIS") == terms("istanbul iris")
