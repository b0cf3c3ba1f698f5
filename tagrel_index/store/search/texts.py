"""tagrel.image_texts, and the index through which those words and the captions are searched."""

from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

from sqlalchemy import Connection

from tagrel_index.store.database.connection import run, stream, value


class ImageText(NamedTuple):
    image: str
    text: str


def listed(
    db: Connection, keys: Sequence[str] | None = None, limit: int | None = None, offset: int = 0
) -> Iterator[ImageText]:
    """Oldest first, which keeps a file's pages in their order."""
    sql = """
        select image_key as image, text from tagrel.image_texts
        where cast(:keys as text[]) is null or image_key = any (cast(:keys as text[]))
        order by image_id limit :limit offset :offset
    """
    return stream(db, ImageText, sql, keys=None if keys is None else list(keys), limit=limit, offset=offset)


def of_image(db: Connection, key: str) -> str | None:
    text: str | None = value(db, "select max(text) from tagrel.image_texts where image_key = :key", key=key)
    return text


def index(db: Connection, image_ids: Collection[int]) -> None:
    """Let a search find these images by the texts that they have now."""
    run(db, "select tagrel._index_words(cast(:ids as bigint[]))", ids=list(image_ids))
