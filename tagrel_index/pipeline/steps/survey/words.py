"""The survey's part that reads words: which tags the logged queries and images' texts mention, and which are new."""

import zlib
from collections.abc import Collection, Mapping
from functools import cached_property
from itertools import chain

import numpy as np
from sqlalchemy import Connection

from tagrel_index.evidence.phrases import Phrases, forms, searchable_terms
from tagrel_index.evidence.queries import click_totals, search_totals
from tagrel_index.evidence.words import RULES, is_stop_word
from tagrel_index.learning.recipe import PRESETS
from tagrel_index.settings import CollectionSettings
from tagrel_index.store.database import counters
from tagrel_index.store.inputs import captions, queries, readings
from tagrel_index.store.vocabulary import picture_mentions, tag_surveys, tags, unsurveyed_images
from tagrel_index.store.vocabulary.evidence import Evidence, Statement


def follow_language(db: Connection, language: str) -> None:
    """Have all stored terms worked out again, if they come from another language or from earlier rules."""
    if counters.write(db, "word_rules", zlib.crc32(f"{RULES} {language}".encode())):
        tag_surveys.split_again(db, language)
        queries.forget(db)
        captions.resurvey(db)


def add_words(db: Connection, words: Collection[str], language: str) -> bool:
    """Make tags of the words that are none yet. Returns whether there were any."""
    if unknown := tag_surveys.unknown_words(db, words, language):
        tags.add_words(db, unknown)
        tag_surveys.add_missing(db, language)
    return bool(unknown)


def images_for_new_tags(db: Connection, language: str) -> set[int]:
    """The images whose queries or captions may mention a new or newly aliased tag."""
    sought = {form for name in tag_surveys.take_unsought(db) for form in forms(name, language)}
    return queries.images_found_by(db, sought) | captions.images_holding(db, sought) if sought else set()


class Reader:
    """Reads one chunk of images, with the vocabulary as it stands at the first text."""

    def __init__(self, db: Connection, settings: CollectionSettings) -> None:
        self._db, self._settings = db, settings
        self._unknown_terms: set[str] = set()
        self._tags_in_pictures: set[int] = set()

    @cached_property
    def _phrases(self) -> Phrases[int]:
        # A stop word may have become a tag before the language was set. It then loses its evidence, and goes.
        language = self._settings.language
        names = (tag for tag in tag_surveys.sought(self._db) if tag.chosen or not is_stop_word(tag.name, language))
        return Phrases(((tag.tag_id, tag.name) for tag in names), language)

    def logs(self, image_ids: Mapping[str, int]) -> Evidence:
        """What the click and search logs say of these images, which are given by key."""
        settings, found = self._settings, {}
        for source in ("click", "search"):
            log = queries.log(self._db, source, image_ids)
            if (first := next(log, None)) is None:
                continue
            if source == "click":
                totals = click_totals(chain([first], log), self._phrases)
            else:
                weights = settings.engine_weights, settings.default_engine_weight
                totals = search_totals(
                    chain([first], log), self._phrases, *weights, PRESETS[settings.preset].exact_search
                )
            for (key, tag_id), total in totals.items():
                if strength := float(np.float32(total)):  # as it is stored
                    found[Statement(tag_id, source, image_ids[key])] = strength
        return found

    def captions(self, changed: Collection[int], image_ids: Mapping[str, int]) -> Evidence:
        """What their own texts say of these images. It also stores their words, in place of those of `changed`."""
        found: Evidence = {}
        words = {}
        captioned, read = captions.of_images(self._db, image_ids), readings.of_images(self._db, image_ids)
        for key in sorted(captioned.keys() | read.keys()):
            # The words in a picture are looked through for new tags, and never become tags themselves.
            terms = dict.fromkeys(searchable_terms(read.get(key, ""), self._settings.language))
            unknown: dict[str, str] = {}
            for text in captioned.get(key, ()):
                found |= {Statement(tag_id, "caption", image_ids[key]): 1.0 for tag_id in self._phrases.find(text)}
                terms |= dict.fromkeys(searchable_terms(text, self._settings.language))
                unknown |= self._phrases.unknown_words(text)
            words[image_ids[key]] = captions.Words(list(terms), unknown)
            self._unknown_terms.update(unknown)
        captions.replace_words(self._db, changed, words)
        return found | self._pictures(changed, {image_ids[key]: text for key, text in read.items()})

    def _pictures(self, changed: Collection[int], texts: Mapping[int, str]) -> Evidence:
        """The words in a picture count as a caption, for the tags that trust them."""
        mentions = [(tag_id, image) for image, text in texts.items() for tag_id in self._phrases.find(text)]
        self._tags_in_pictures = picture_mentions.replace(self._db, changed, mentions)
        self._tags_in_pictures.update(picture_mentions.of_pages(self._db, changed))
        trusted = picture_mentions.trusted(self._db, self._tags_in_pictures)
        return {Statement(tag_id, "caption", image): 1.0 for tag_id, image in mentions if tag_id in trusted}

    def weigh_pictures(self) -> bool:
        """Call this once the chunk's evidence is stored. Returns whether it has left further images to survey."""
        affected = picture_mentions.weigh(self._db, self._tags_in_pictures)
        unsurveyed_images.mark(self._db, affected)
        return bool(affected)

    def adopt_caption_words(self) -> bool:
        """Make tags of the frequent words just read, if nobody has chosen any tag. Returns whether there were some.

        Otherwise they are only proposed: most words of a shop's titles are brands and model names.
        """
        db, settings = self._db, self._settings
        if not self._unknown_terms or settings.vocabulary != "evidence" or tags.any_chosen(db):
            return False
        frequent = captions.frequent_unknown_words(db, self._unknown_terms, settings.min_examples)
        return add_words(db, frequent, settings.language)
