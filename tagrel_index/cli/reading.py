"""`search`, `show`, `suspects` and `sql`."""

from __future__ import annotations

import json
import os
import sys
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from tagrel_index.cli.output import json_option, print_table, say
from tagrel_index.cli.session import database, workbench
from tagrel_index.errors import InputError

if TYPE_CHECKING:
    from sqlalchemy import Connection

    from tagrel_index.store.images import Image
    from tagrel_index.store.relevance import ImageTag


def find_image(db: Connection, given: str) -> Image:
    """The image with this key or name or, failing that, at this path on this machine."""
    from tagrel_index.formats.folders import printable
    from tagrel_index.pipeline.locations import location_of
    from tagrel_index.store import images

    try:
        return images.find(db, printable(given))
    except InputError:
        if not os.path.isfile(given):  # noqa: PTH113 (long names raise)
            raise
        return images.find(db, location_of(Path(given).parent.resolve() / Path(given).name))


@click.command()
@click.argument("tags", nargs=-1)
@click.option("--text", metavar="PHRASE", help="Search by a phrase, rather than by tags.")
@click.option("--like", metavar="IMAGE", help="Search for images like this one.")
@click.option("--not", "none_of", multiple=True, metavar="TAG", help="Leave out images that probably show this.")
@click.option("--min-probability", type=click.FloatRange(0, 1), help="The least probability of each tag.")
@click.option("--owner", help="Only this owner's images.")
@click.option("--key-prefix", help="Only images whose key starts with this.")
@click.option("--limit", type=click.IntRange(1, 10**9), default=20, show_default=True)
@json_option
def search(
    tags: tuple[str, ...], text: str | None, like: str | None, limit: int, as_json: bool, **filters: Any
) -> None:
    """The best images for all of TAGS, for a phrase, or like a given image."""
    from tagrel_index.store import relevance, tag_status

    if [bool(tags), text is not None, like is not None].count(True) != 1:
        raise click.UsageError("Give tags, or --text, or --like.")
    if not tags and any(given not in (None, ()) for given in filters.values()):
        raise click.UsageError("--not, --min-probability, --owner and --key-prefix go with tags only.")
    with database().connect() as db:
        if tags:
            found = relevance.search(db, tags, limit=limit, **filters)
            for tag in (*tags, *filters["none_of"]):
                if tag_status.versions_in_use(db, [tag])[0].version is None and not (found and tag in tags):
                    raise tag_status.no_model(db, tag)
            print_table(["image", "score", "probability", "user_tagged"], (row[1:] for row in found), as_json)
            return
        from tagrel_index.pipeline.questions import lookup

        if text is not None:
            nearest = lookup.images_for_phrase(workbench(), db, text, limit)
        else:
            nearest = lookup.similar_images(workbench(), db, find_image(db, like or "").id, limit)
        print_table(["image", "score"], (row[1:] for row in nearest), as_json)


@click.command()
@click.argument("image")
@click.option("--tag", "asked", multiple=True, help="Explain this tag too, however low it scores.")
@json_option
def show(image: str, asked: tuple[str, ...], as_json: bool) -> None:
    """One image's tags, and why: its evidence, its neighbours' votes, and the examples most like it."""
    from tagrel_index.pipeline.questions.explain import explain
    from tagrel_index.store import relevance

    with database().connect() as db:
        found = find_image(db, image)
        tags = relevance.of_image(db, found.image, asked)
        why = explain(workbench(), db, found.id, [row.tag for row in tags])
    if as_json:
        explained = [{**row._asdict(), "why": asdict(why[row.tag]) if row.tag in why else None} for row in tags]
        click.echo(json.dumps({"image": found.image, "state": found.state, "error": found.error, "tags": explained}))
        return
    say(f"{found.image}: {found.state}" + (f": {found.error}" if found.error else ""))
    print_table(
        ["tag", "rank", "probability", "status", "why", "similar_examples"],
        (
            (row.tag, row.rank, row.probability, _standing(row))
            + (
                (why[row.tag].in_words(), " ".join(why[row.tag].similar_examples))
                if row.tag in why
                else ("no model", "")
            )
            for row in tags
        ),
    )


def _standing(row: ImageTag) -> str:
    marks = {
        "owner tag": row.user_tagged,
        "suggested": row.rank and not row.user_tagged and not row.judgment,
        "suspect": row.suspect,
        f"probably {row.suggestion}": row.suggestion,
        "judged true": row.judgment,
        "judged false": row.judgment is False,
    }
    return ", ".join(mark for mark, holds in marks.items() if holds)


@click.command()
@click.option("--tag", help="Only this tag.")
@click.option("--limit", type=click.IntRange(1), help="Only the most doubtful.")
@json_option
def suspects(tag: str | None, limit: int | None, as_json: bool) -> None:
    """Owner tags that the picture does not support, most doubtful first."""
    from tagrel_index.store import suspect_tags

    with database().connect() as db:
        print_table(["image", "tag", "probability", "suggestion"], suspect_tags.listed(db, tag, limit), as_json)


@click.command()
@click.argument("query")
@json_option
def sql(query: str, as_json: bool) -> None:
    """Run SQL and commit. QUERY may be - for standard input."""
    from tagrel_index.store.database import autocommit

    statement = sys.stdin.read() if query == "-" else query
    if not statement.strip():
        raise click.UsageError("The query is empty.")
    with autocommit(database()) as db:  # one string of statements is still one transaction
        result = db.exec_driver_sql(statement, execution_options={"no_parameters": True})
        if result.returns_rows:
            print_table(list(result.keys()), result, as_json)
        else:
            say(f"{result.rowcount:,} rows." if result.rowcount >= 0 else "Done.")


COMMANDS = (search, show, suspects, sql)
