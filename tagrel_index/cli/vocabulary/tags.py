"""`tags`: administering the vocabulary. Each command is a function in SQL too."""

from pathlib import Path
from typing import Any

import click

from tagrel_index.cli.output import json_option, print_table, say
from tagrel_index.cli.results.show import find_image
from tagrel_index.cli.session import configured_database, database, drain, settings

wait_option = click.option("--wait/--no-wait", default=True, help="Wait for the work, and start workers if none run.")
TAG_COLUMNS = ("tag", "state", "examples", "version", "quality", "reason")


def call_each(function: str, *calls: tuple[object, ...]) -> list[Any]:
    """Call a function of tagrel's schema once for each tuple of arguments, in one transaction."""
    from tagrel_index.store.database.connection import call

    with configured_database().begin() as db:
        return [call(db, function, *arguments) for arguments in calls]


def print_status(wanted: list[str], as_json: bool = False) -> None:
    from tagrel_index.store.jobs import tag_status

    with database().connect() as db:
        found = filter(None, (tag_status.of(db, tag) for tag in wanted))
        print_table(TAG_COLUMNS, ([getattr(row, name) for name in TAG_COLUMNS] for row in found), as_json)


@click.group(invoke_without_command=True)
@json_option
@click.pass_context
def tags(context: click.Context, as_json: bool) -> None:
    """List the state of every tag. Subcommands add, block and alias tags."""
    from tagrel_index.store.jobs import tag_status

    if context.invoked_subcommand is None:
        with database().connect() as db:
            found = tag_status.every(db)
        header = (*TAG_COLUMNS[:3], "owner_tags", "clicked", "searched", "judgments", *TAG_COLUMNS[3:], "captioned")
        rows = ([getattr(row, name) for name in header] for row in found)
        print_table(header, rows, as_json, spare=("clicked", "searched", "judgments", "captioned"))


@tags.command()
@click.argument("names", metavar="TAG...", nargs=-1)
@click.option("--file", type=click.Path(exists=True, dir_okay=False, path_type=Path), help="A list, one tag a line.")
@click.option("--encoding", help="The list's encoding, such as cp1250.")
@click.option(
    "--description",
    help="Words for the image-text model to read in place of the tag's name. An empty text removes them.",
)
@click.option("--example", "examples", multiple=True, metavar="IMAGE", help="An indexed image that shows the tag.")
@wait_option
@json_option
def add(
    names: tuple[str, ...],
    file: Path | None,
    encoding: str | None,
    description: str | None,
    examples: tuple[str, ...],
    wait: bool,
    as_json: bool,
) -> None:
    """Add tags to the vocabulary, even with few or no examples, and score the collection for them."""
    from tagrel_index.formats.labels.tag_lists import read_tag_list
    from tagrel_index.store.vocabulary import tags

    asked = [(name, description) for name in names] + (read_tag_list(file, encoding) if file else [])
    if not asked:
        raise click.UsageError("Give at least one tag, or a --file that lists some.")
    with configured_database().begin() as db:
        keys = [find_image(db, example).image for example in examples]
        for tag, words in asked:
            tags.ask_for(db, tag, words, keys, settings().reviewer)
    if wait:
        drain()
    print_status([tag for tag, _ in asked], as_json)


@tags.command()
@click.argument("names", metavar="TAG...", nargs=-1, required=True)
@click.option("--undo", is_flag=True, help="Unblock them.")
@wait_option
def block(names: tuple[str, ...], undo: bool, wait: bool) -> None:
    """Hide tags from every result, and stop learning them."""
    call_each("block_tag", *((name, not undo) for name in names))
    if wait:
        drain()
    print_status(list(names))


@tags.command()
@click.argument("names", metavar="TAG...", nargs=-1, required=True)
@click.confirmation_option(prompt="Their models, results, owner tags and judgments will be deleted for good. Go on?")
@wait_option
def forget(names: tuple[str, ...], wait: bool) -> None:
    """Delete tags wholly. To hide one and keep what is known of it, use `tags block`."""
    for name, stays_blocked in zip(names, call_each("forget_tag", *((name,) for name in names)), strict=True):
        say(f"Forgot {name!r}." + " Its name stays blocked, or it would be learned again." * stays_blocked)
    if wait:
        drain()


@tags.command()
@click.argument("alias")
@click.argument("tag", required=False)
@click.option("--undo", is_flag=True, help="Make ALIAS a tag of its own again.")
@wait_option
def alias(alias: str, tag: str | None, undo: bool, wait: bool) -> None:
    """Count the evidence of ALIAS towards TAG."""
    if undo == (tag is not None):
        raise click.UsageError("Give ALIAS and TAG, or ALIAS and --undo.")
    call_each("alias_tag", (alias, tag))
    if wait:
        drain()
    print_status([alias])


@tags.command()
@click.option("--aliases", is_flag=True, help="List pairs of tags that probably mean the same, and not words.")
@click.option(
    "--differ",
    nargs=2,
    metavar="TAG TAG",
    help="Say that two tags mean different things, so that they are not proposed as aliases again.",
)
@json_option
def proposed(aliases: bool, differ: tuple[str, str] | None, as_json: bool) -> None:
    """List the words that are frequent in captions and are not tags yet.

    Answer a proposal with `tagrel tags add`, `tagrel tags block` or `tagrel tags alias`.
    """
    from tagrel_index.store.inputs import captions
    from tagrel_index.store.vocabulary import proposed_aliases

    with database().begin() as db:
        if differ:
            proposed_aliases.refuse(db, *differ)
        if aliases or differ:
            print_table(("alias", "tag", "reason"), proposed_aliases.listed(db), as_json)
        else:
            print_table(("tag", "images"), captions.proposed_tags(db), as_json)


COMMANDS = (tags,)
