"""tagrel.captions, and tagrel.caption_words: the texts as terms, which finds the images that a new tag concerns."""

import json
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from sqlalchemy import Connection

from tagrel_index.evidence.phrases import Terms
from tagrel_index.store.database.connection import column, pairs, rows, run, value


class Words(NamedTuple):
    terms: Sequence[str]
    unknown: Mapping[str, str]
    """The words that are no tag: the spelling of each, under its term."""


class ProposedTag(NamedTuple):
    tag: str
    images: int


def add(db: Connection, image_key: str, texts: Sequence[str]) -> None:
    sql = """
        insert into tagrel.captions (image_key, text)
        select :key, unnest(cast(:texts as text[]))
        except select image_key, text from tagrel.captions where image_key = :key
    """
    if texts:
        run(db, sql, key=image_key, texts=list(texts))


def exist(db: Connection) -> bool:
    return bool(value(db, "select exists (table tagrel.captions)"))


def of_images(db: Connection, image_keys: Collection[str]) -> dict[str, list[str]]:
    """The texts of those images that have any."""
    sql = """
        select image_key, array_agg(distinct text) from tagrel.captions
        where image_key = any (cast(:keys as text[])) group by image_key
    """
    return pairs(db, sql, keys=list(image_keys))


def replace_words(db: Connection, image_ids: Collection[int], words: Mapping[int, Words]) -> None:
    """Of the images in `image_ids`, those that are not in `words` have no text any more."""
    run(db, "delete from tagrel.caption_words where image_id = any (cast(:ids as bigint[]))", ids=list(image_ids))
    records = [
        {"image_id": image, "terms": terms, "unknown_terms": list(unknown), "unknown_words": list(unknown.values())}
        for image, (terms, unknown) in words.items()
    ]
    if records:
        sql = (
            "insert into tagrel.caption_words select * from jsonb_populate_recordset(null::tagrel.caption_words, :new)"
        )
        run(db, sql, new=json.dumps(records))


def images_holding(db: Connection, forms: Collection[Terms]) -> set[int]:
    """The images whose texts hold all the terms of one of the forms."""
    sql = """
        select distinct image_id from jsonb_array_elements(:forms) form, lateral (
            select image_id from tagrel.caption_words
            where terms @> array(select jsonb_array_elements_text(form)) offset 0) holding
    """
    return set(column(db, sql, forms=json.dumps(list(forms))))


def frequent_unknown_words(db: Connection, terms: Collection[str], min_images: int) -> list[str]:
    """Those of the terms that enough images have, each in its commonest spelling."""
    sql = """
        select mode() within group (order by word) from unnest(cast(:terms as text[])) term, lateral (
            select unknown_words[array_position(unknown_terms, term)] as word from tagrel.caption_words
            where unknown_terms @> array[term] offset 0) holding
        group by term having count(*) >= :min_images order by term
    """
    return column(db, sql, terms=list(terms), min_images=min_images)


def proposed_tags(db: Connection, limit: int | None = None) -> list[ProposedTag]:
    return rows(db, ProposedTag, "table tagrel.proposed_tags order by images desc, tag limit :limit", limit=limit)


def resurvey(db: Connection) -> None:
    """Mark every image whose texts have been read for survey, because they are now read another way."""
    run(db, "select tagrel._resurvey(array(select image_id from tagrel.searched_words))")
