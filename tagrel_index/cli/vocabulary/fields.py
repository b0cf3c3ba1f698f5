"""`fields`, `tagging` and `tags imply`: how tags relate to each other, and how they were written."""

from typing import Any

import click

from tagrel_index.cli import options
from tagrel_index.cli.inputs.imports import TABLE
from tagrel_index.cli.output import json_option, print_table, say
from tagrel_index.cli.session import configured_database, database, drain
from tagrel_index.cli.vocabulary.tags import tags, wait_option
from tagrel_index.errors import InputError


@click.group(invoke_without_command=True)
@json_option
@click.pass_context
def fields(context: click.Context, as_json: bool) -> None:
    """List, add or remove fields. A field is a set of tags, such as colours, of which an image has one at most."""
    if context.invoked_subcommand is None:
        _print_fields(as_json)


def _print_fields(as_json: bool = False) -> None:
    from tagrel_index.store.vocabulary.fields import listed

    with database().connect() as db:
        found = listed(db)
    rows = ((row.field, row.origin, row.tags if as_json else ", ".join(row.tags)) for row in found)
    print_table(["field", "origin", "tags"], rows, as_json)


@fields.command()
@click.argument("field")
@click.argument("values", metavar="[TAG...]", nargs=-1)
@wait_option
def add(field: str, values: tuple[str, ...], wait: bool) -> None:
    """Declare a field. With no TAGs, its values are all the tags spelled FIELD:value."""
    from tagrel_index.store.vocabulary.fields import declare

    with configured_database().begin() as db:
        declare(db, field, values or None)
    if wait:
        drain()
        _print_fields()


@fields.command()
@click.argument("field")
@wait_option
def remove(field: str, wait: bool) -> None:
    """Stop treating a field's tags as alternatives. The tags stay, and an image may then have several of them."""
    from tagrel_index.store.vocabulary.fields import refuse

    with configured_database().begin() as db:
        refuse(db, field)
    if wait:
        drain()


@fields.command()
@click.argument("field", required=False)
@click.option("--count", is_flag=True, help="Only say how many there are for each field.")
@json_option
def missing(field: str | None, count: bool, as_json: bool) -> None:
    """The items that have no value of FIELD, or of any one field, each with its first photo."""
    from tagrel_index.store.vocabulary import missing_values
    from tagrel_index.store.vocabulary.fields import listed, named

    with database().connect() as db:
        field = named(db, field) if field is not None else None
        if not count:
            return print_table(missing_values.Missing._fields, missing_values.listed(db, field), as_json)
        counts, items, _ = missing_values.counted(db)
        rows = [(row.field, counts.get(row.field, 0), items) for row in listed(db) if field in (None, row.field)]
    print_table(["field", "missing", "items"], rows, as_json)


@tags.command()
@click.argument("tag", required=False)
@click.argument("parent", required=False)
@click.option("--file", type=TABLE, help="A table of tag,parent.")
@options.plain_table_options
@click.option("--undo", is_flag=True, help="Stop TAG from implying PARENT.")
@wait_option
def imply(tag: str | None, parent: str | None, file: str | None, undo: bool, wait: bool, **flags: Any) -> None:
    """Say that whatever shows TAG shows PARENT too, as a falcon is a bird."""
    from tagrel_index.formats.thesauri.parents import read_parents
    from tagrel_index.store.database.connection import DATABASE_ERRORS, explain, is_outage
    from tagrel_index.store.vocabulary import relations

    if (parent is None) == (file is None) or (file and tag):
        raise click.UsageError("Give TAG and PARENT, or --file.")
    steps = read_parents(file, options.read_options(**flags)) if file else [("", tag or "", parent or "")]
    with configured_database().begin() as db:
        for where, child, above in steps:
            try:
                relations.imply(db, child, above, not undo)
            except DATABASE_ERRORS as error:
                if not where or is_outage(error):
                    raise
                raise InputError(f"{where}: {explain(error)}. Nothing was imported.") from None
    say(f"{'Took back' if undo else 'Stored'} {len(steps):,} step{'s' * (len(steps) != 1)} of the hierarchy.")
    if wait:
        drain()


@click.command()
@json_option
def tagging(as_json: bool) -> None:
    """How complete and how wrong the collection's tags are estimated to be, for each field and for the rest."""
    from tagrel_index.store.models.tagging import Estimate, listed

    with database().connect() as db:
        print_table(Estimate._fields, listed(db), as_json)


COMMANDS = (fields, tagging)
