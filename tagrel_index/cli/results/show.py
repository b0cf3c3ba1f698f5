"""`show`, `suspects` and `sql`."""

from __future__ import annotations

import json
import os
import sys
import textwrap
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

import click

from tagrel_index.cli.options import where_option
from tagrel_index.cli.output import json_option, print_table, say
from tagrel_index.cli.session import database, workbench
from tagrel_index.errors import InputError

if TYPE_CHECKING:
    from sqlalchemy import Connection

    from tagrel_index.store.inputs.images import Image
    from tagrel_index.store.jobs.tag_status import TagStatus
    from tagrel_index.store.results.relevance import ImageTag

SHOWN_CHARACTERS = 300  # of a picture's text; --json has it all


def find_image(db: Connection, given: str) -> Image:
    """The image with this key or name or, failing that, at this path on this machine."""
    from tagrel_index.formats.file_names import printable
    from tagrel_index.pipeline.locations import location_of
    from tagrel_index.store.inputs import images

    try:
        return images.find(db, printable(given))
    except InputError:
        if not os.path.isfile(given):  # noqa: PTH113 (long names raise)
            raise
        return images.find(db, location_of(Path(given).parent.resolve() / Path(given).name))


@click.command()
@click.argument("image")
@click.option("--tag", "asked", multiple=True, help="Explain this tag too, however low it scores.")
@json_option
def show(image: str, asked: tuple[str, ...], as_json: bool) -> None:
    """One image's tags, and why: its evidence, its neighbours' votes, and the examples most like it."""
    from tagrel_index.pipeline.questions.explain import explain
    from tagrel_index.store.catalogue import items
    from tagrel_index.store.inputs import parts
    from tagrel_index.store.jobs import tag_status
    from tagrel_index.store.results import relevance
    from tagrel_index.store.search import texts

    with database().connect() as db:
        found = find_image(db, image)
        tags = relevance.of_image(db, found.image, asked)
        why = explain(workbench(), db, found.id, [row.tag for row in tags])
        unexplained = {row.tag: tag_status.of(db, row.tag) for row in tags if row.tag not in why}
        file = parts.file_around(db, found.id)
        text = texts.of_image(db, found.image)
        cells = item.cells if (item := items.of_images(db, [found.image]).get(found.image)) else {}
    if as_json:
        explained = [{**row._asdict(), "why": asdict(why[row.tag]) if row.tag in why else None} for row in tags]
        facts = {"image": found.image, "state": found.state, "error": found.error, "text": text, "cells": cells}
        click.echo(json.dumps({**facts, "tags": explained}))
        return
    say(f"{found.image}: {found.state}" + (f": {found.error}" if found.error else ""))
    if file:
        say(f"{file.key} has {len(file.parts):,} pages or scenes, from {file.parts[0]} to {file.parts[-1]}.")
    for name, cell in cells.items():
        say(f"  {name}: {cell}")
    if text:
        say(f"Its words: {textwrap.shorten(text, SHOWN_CHARACTERS, placeholder=' …')}")
    print_table(
        ["tag", "rank", "probability", "status", "why", "similar_examples"],
        (
            (row.tag, row.rank, row.probability, _standing(row))
            + (
                (why[row.tag].in_words(), " ".join(why[row.tag].similar_examples))
                if row.tag in why
                else (_no_reasons(unexplained[row.tag]), "")
            )
            for row in tags
        ),
    )


def _no_reasons(status: TagStatus | None) -> str:
    if status and status.version:
        return "it has no vector of its own; a file of several pictures goes by its best one"
    return f"no model: {status.reason}" if status and status.reason else "no model"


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
@where_option
@json_option
def suspects(tag: str | None, limit: int | None, matching: tuple[str, ...], as_json: bool) -> None:
    """Owner tags that the picture does not support, most doubtful first, as image,tag,probability,suggestion."""
    from tagrel_index.store.catalogue.items import with_items
    from tagrel_index.store.results import suspect_tags

    with database().connect() as db:
        found = suspect_tags.listed(db, tag, limit, matching)
        print_table(*with_items(db, ["image", "tag", "probability", "suggestion"], found), as_json)


@click.command()
@click.argument("query")
@json_option
def sql(query: str, as_json: bool) -> None:
    """Run SQL and commit. QUERY may be - for standard input."""
    from tagrel_index.store.database.connection import autocommit

    statement = sys.stdin.read() if query == "-" else query
    if not statement.strip():
        raise click.UsageError("The query is empty.")
    with autocommit(database()) as db:  # one string of statements is still one transaction
        result = db.exec_driver_sql(statement, execution_options={"no_parameters": True})
        if result.returns_rows:
            print_table(list(result.keys()), result, as_json)
        else:
            say(f"{result.rowcount:,} rows." if result.rowcount >= 0 else "Done.")


COMMANDS = (show, suspects, sql)
