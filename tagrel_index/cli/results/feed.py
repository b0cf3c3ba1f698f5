"""`changes`: the change feed."""

import click

from tagrel_index.cli.output import json_option, print_table
from tagrel_index.cli.session import database


@click.command()
@click.option("--after", metavar="CURSOR", help="The last cursor that you have seen. Default: from the beginning.")
@click.option("--limit", type=click.IntRange(1, 2**31 - 1), help="At most this many rows. Default: all.")
@json_option
def changes(after: str | None, limit: int | None, as_json: bool) -> None:
    """Images whose annotations or field values changed, or that were deleted, oldest first.

    The columns are cursor,image,deleted,tags,fields,changed_at.
    """
    from tagrel_index.store.results import feed

    with database().connect() as db:
        first = feed.changes(db, after, limit or feed.PAGE)  # a cursor is refused before anything is printed
        header = ("cursor", "image", *feed.Change._fields[2:])
        print_table(header, first if limit else feed.onward_from(db, first), as_json)


COMMANDS = (changes,)
