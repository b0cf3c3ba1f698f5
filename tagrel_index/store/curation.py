"""What a curator changes, from the command line, the pages or the API."""

from collections.abc import Sequence

from sqlalchemy import Connection

from tagrel_index.errors import InputError
from tagrel_index.limits import MAX_TAG_CHARACTERS
from tagrel_index.store.database import column, value


def add_tag(db: Connection, tag: str, description: str | None = None, examples: Sequence[str] = ()) -> str:
    """Ask for a tag, with the keys of images that show it. Returns the tag as the views spell it."""
    if not tag.strip() or len(tag) > MAX_TAG_CHARACTERS:
        raise InputError(f"a tag has 1 to {MAX_TAG_CHARACTERS} characters, and {tag[:40]!r} does not")
    judge(db, [(key, tag, True) for key in examples])
    return str(value(db, "select tagrel.add_tag(:tag, :description)", tag=tag, description=description))


def judge(db: Connection, judgments: Sequence[tuple[str, str, bool]]) -> list[int]:
    """Store (image key, tag, relevant) rows. Returns their ids; deleting a row undoes it."""
    keys, tags, verdicts = ([judgment[field] for judgment in judgments] for field in range(3))
    return column(
        db,
        """
        insert into tagrel.judgments (image_key, tag, relevant)
        select * from unnest(cast(:keys as text[]), cast(:tags as text[]), cast(:verdicts as boolean[])) returning id
        """,
        keys=keys,
        tags=tags,
        verdicts=verdicts,
    )
