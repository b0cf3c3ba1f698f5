"""tagrel.readings: what was read in each picture. The rules are in 28_readings.sql."""

from collections.abc import Collection, Mapping
from typing import Literal, NamedTuple

from sqlalchemy import Connection

from tagrel_index.store.database.connection import pairs, rows, run

Method = Literal["glance", "close", "own"]


class Reading(NamedTuple):
    text: str
    method: Method


class Unread(NamedTuple):
    """What the transcribe step knows of an image before it opens the file."""

    image_id: int
    seems_pdf: bool
    method: Method | None
    """Of its last reading."""


def queue(db: Connection, image_ids: Collection[int] | None, has_text_model: bool) -> None:
    """Queue those that may be worth reading, of these images and their pages, or of all."""
    sql = "select tagrel._queue_readings(cast(:ids as bigint[]), :has_text_model)"
    run(db, sql, ids=None if image_ids is None else list(image_ids), has_text_model=has_text_model)


def unread(db: Connection, image_ids: Collection[int]) -> list[Unread]:
    sql = """
        select image_id, seems_pdf, (select method from tagrel.readings r where r.image_id = p.image_id)
        from tagrel._pictures_to_read p where image_id = any (:ids) order by image_id
    """
    return rows(db, Unread, sql, ids=list(image_ids))


def write(db: Connection, readings: Mapping[int, Reading]) -> None:
    """The caller holds the images' descriptions."""
    sql = "select tagrel._store_readings(cast(:ids as bigint[]), cast(:texts as text[]), cast(:methods as text[]))"
    texts, methods = [own.text for own in readings.values()], [own.method for own in readings.values()]
    run(db, sql, ids=list(readings), texts=texts, methods=methods)


def of_images(db: Connection, image_keys: Collection[str]) -> dict[str, str]:
    """The texts of those images that have any."""
    sql = "select image_key, text from tagrel.image_texts where image_key = any (cast(:keys as text[]))"
    return pairs(db, sql, keys=list(image_keys))
