"""Which words name files, and which tags and files somebody may have meant by a word that names nothing."""

import string
from difflib import SequenceMatcher

from sqlalchemy import Connection

from tagrel_index.store.database.connection import column, pairs, value

LEAST_LIKENESS = 0.75
LONGEST_NAME = 100  # characters, beyond which a file's name is sought only as it was typed


def of_files(db: Connection, words: list[str]) -> list[str]:
    """Those of the words that a search takes for the name of a file or the id of an item."""
    sql = """
        select word from unnest(cast(:words as text[])) word, tagrel._term(word) term
        where cardinality(files) > 0
    """
    return column(db, sql, words=words) if words else []


def tags(db: Connection, word: str, most: int) -> dict[str, float]:
    """The tags that are spelled most like the word, best first, each with its likeness from 0 to 1.

    The value of a field is compared without the field's name too.
    """
    # A slip of the hand changes the length little, and leaves either the first or the last letter.
    sql = """
        select t.spelling, array_agg(written) from tagrel.tags t, tagrel.loose_spelling(:word) typed,
            unnest(array[loose, btrim(split_part(loose, ':', -1))]) written
        where not blocked and name <> tagrel.normalize_tag(:word) and abs(length(written) - length(typed)) <= 2
          and (left(written, 1) = left(typed, 1) or right(written, 1) = right(typed, 1))
        group by 1
    """
    typed = value(db, "select tagrel.loose_spelling(:word)", word=word)
    swapped = _swaps(typed[:LONGEST_NAME])  # in a word of three letters, a swap leaves too little likeness
    likeness = {
        tag: max(max(SequenceMatcher(None, typed, form).ratio(), LEAST_LIKENESS * (form in swapped)) for form in forms)
        for tag, forms in pairs(db, sql, word=word).items()
    }
    near = sorted((tag for tag in likeness if likeness[tag] >= LEAST_LIKENESS), key=lambda tag: (-likeness[tag], tag))
    return {tag: likeness[tag] for tag in near[:most]}


def files(db: Connection, word: str, most: int) -> list[str]:
    """The keys whose file names are one slip away, or differ only in the folder or the extension.

    Every slip is looked up in the index of file names, so this takes no longer in a large collection.
    """
    stem = value(db, "select tagrel.file_stem(:word)", word=word)
    sql = """
        select key from unnest(cast(:stems as text[])) with ordinality meant (stem, place), lateral (
            select key from tagrel.images
            where hashtext(tagrel.file_stem(key)) = hashtext(stem) and tagrel.file_stem(key) = stem and file_id is null
            limit :most) named
        order by place, key limit :most
    """
    stems = [stem, *_slips(stem)] if len(stem) <= LONGEST_NAME else [stem]
    return column(db, sql, stems=list(dict.fromkeys(filter(None, stems))), most=most)


def _swaps(name: str) -> list[str]:
    return [name[:at] + name[at + 1] + name[at] + name[at + 2 :] for at in reversed(range(len(name) - 1))]


def _slips(name: str) -> list[str]:
    """What is one slip away, the likelier kinds first: two letters swapped, one too many, one missed, and one wrong."""
    letters = sorted(set(string.ascii_lowercase + string.digits + "_- " + name))
    cuts = [(name[:place], name[place:]) for place in range(len(name), -1, -1)]
    return [
        *_swaps(name),
        *(start + end[1:] for start, end in cuts if end),
        *(start + letter + end for start, end in cuts for letter in letters),
        *(start + letter + end[1:] for start, end in cuts if end for letter in letters),
    ]
