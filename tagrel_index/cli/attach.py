"""`tables`: following the tables of an application that shares the database."""

from typing import Any

import click

from tagrel_index.cli.options import together
from tagrel_index.cli.output import json_option, print_table, say
from tagrel_index.cli.session import configured_database, database, drain
from tagrel_index.cli.vocabulary.tags import wait_option

described_by_options = together(
    click.option("--tags", "tags_column", metavar="COLUMN", help="Tags: an array, JSON, or text with commas."),
    click.option("--field", "field_columns", metavar="COLUMN", multiple=True, help="An attribute, such as colour."),
    click.option("--title", "title_column", metavar="COLUMN", help="A title or caption."),
    click.option("--item", "item_column", metavar="COLUMN", help="The thing that the photo shows, such as a product."),
    click.option("--owner", "owner_column", metavar="COLUMN", help="Who uploaded it."),
)


@click.group(invoke_without_command=True)
@json_option
@click.pass_context
def tables(context: click.Context, as_json: bool) -> None:
    """The application's tables that tagrel follows, and what is wrong with them."""
    if context.invoked_subcommand is None:
        _print_tables(as_json)


def _print_tables(as_json: bool = False) -> None:
    from tagrel_index.store.attach.attachments import Attachment, listed

    with database().connect() as db:
        found = listed(db)
    rows = (row if as_json else (*row[:3], ", ".join(row.related_tables), *row[4:]) for row in found)
    print_table(Attachment._fields, rows, as_json)


@tables.command()
@click.argument("table")
@click.option("--key", "key_column", metavar="COLUMN", required=True, help="The column that identifies a row.")
@click.option("--uri", "uri_column", metavar="COLUMN", help="The photo's location.")
@click.option("--content", "content_column", metavar="COLUMN", help="The photo's bytes.")
@described_by_options
@click.option("--key-prefix", default="", help="Text to put before each row's key to make the image's key.")
@click.option(
    "--mode",
    type=click.Choice(["immediate", "light"]),
    help="immediate (the default) writes images inside the application's transactions; light leaves that to workers.",
)
@wait_option
def attach(wait: bool, field_columns: tuple[str, ...], **arguments: Any) -> None:
    """Follow a table of photos, or change how it is followed."""
    from tagrel_index.store.attach import attachments

    with configured_database().begin() as db:
        count = attachments.attach(db, {**arguments, "field_columns": list(field_columns)})
    say(f"Following {arguments['table']}, which has {count:,} rows.")
    if wait:
        drain()


@tables.command()
@click.argument("table")
@click.argument("related")
@click.option("--on", "related_column", metavar="COLUMN", required=True, help="The column of RELATED that joins it.")
@click.option(
    "--equals",
    "equals_column",
    metavar="COLUMN",
    required=True,
    help="The column that --on equals, in TABLE or in the --through table.",
)
@click.option("--through", metavar="TABLE", help="A related table that lies between the two.")
@click.option("--tag", "tag_column", metavar="COLUMN", help="A column that holds one tag in each row.")
@click.option("--as-field", "field", metavar="FIELD", help="Read the --tag column as the values of this field.")
@described_by_options
@wait_option
def relate(wait: bool, field_columns: tuple[str, ...], **arguments: Any) -> None:
    """Follow RELATED, a table that is joined to the attached TABLE and holds tags or other facts about its photos."""
    from tagrel_index.store.attach import attachments

    with configured_database().begin() as db:
        attachments.attach_related(db, {**arguments, "field_columns": list(field_columns)})
    if wait:
        drain()


@tables.command()
@click.argument("table", required=False)
@wait_option
def compare(table: str | None, wait: bool) -> None:
    """Check that tagrel's images match an attached table, or all of them, and correct the images that differ."""
    from tagrel_index.store.attach import attachments

    with configured_database().begin() as db:
        attachments.compare(db, table)
    if wait:
        drain()
        _print_tables()


@tables.command()
@click.argument("table")
@click.option(
    "--keep-images/--delete-images",
    default=None,
    help="Keep all of its images, or delete them all with their judgments.",
)
def detach(table: str, keep_images: bool | None) -> None:
    """Stop following a table, even one that has been dropped.

    Its images are removed, except those that hold judgments or anything else that the table did not give them.
    """
    from tagrel_index.store.attach import attachments

    with database().begin() as db:
        kept = attachments.detach(db, table, keep_images)
    if kept and keep_images is None:
        say(f"{kept:,} of its images stay, because they hold judgments or something else that it did not give them.")


COMMANDS = (tables,)
