"""`tags`, `retrain` and `models`: administering the vocabulary. Each is a function in SQL too."""

from pathlib import Path
from typing import Any

import click

from tagrel_index.cli.output import json_option, print_table, say
from tagrel_index.cli.reading import find_image
from tagrel_index.cli.session import configured_database, database, drain, settings

wait_option = click.option("--wait/--no-wait", default=True, help="Wait for the work, and start workers if none run.")
TAG_COLUMNS = ("tag", "state", "examples", "version", "quality", "reason")


def _call(function: str, *calls: tuple[object, ...]) -> list[Any]:
    """Call a function of tagrel's schema once for each tuple of arguments, in one transaction."""
    from tagrel_index.store.database import call

    with configured_database().begin() as db:
        return [call(db, function, *arguments) for arguments in calls]


def _print_status(wanted: list[str], as_json: bool = False) -> None:
    from tagrel_index.store import tag_status

    with database().connect() as db:
        found = filter(None, (tag_status.of(db, tag) for tag in wanted))
        print_table(TAG_COLUMNS, ([getattr(row, name) for name in TAG_COLUMNS] for row in found), as_json)


@click.group(invoke_without_command=True)
@json_option
@click.pass_context
def tags(context: click.Context, as_json: bool) -> None:
    """List the state of every tag. Subcommands add, block and alias tags."""
    from tagrel_index.store import tag_status

    if context.invoked_subcommand is None:
        with database().connect() as db:
            found = tag_status.every(db)
        header = (*TAG_COLUMNS[:3], "owner_tags", "clicked", "searched", "judgments", *TAG_COLUMNS[3:], "captioned")
        rows = ([getattr(row, name) for name in header] for row in found)
        print_table(header, rows, as_json, spare=("clicked", "searched", "judgments", "captioned"))


@tags.command()
@click.argument("names", metavar="TAG...", nargs=-1)
@click.option("--file", type=click.Path(exists=True, dir_okay=False, path_type=Path), help="A list, one tag a line.")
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
    description: str | None,
    examples: tuple[str, ...],
    wait: bool,
    as_json: bool,
) -> None:
    """Add tags to the vocabulary, even with few or no examples, and score the collection for them."""
    from tagrel_index.formats.vocabulary import read_tag_list
    from tagrel_index.store import tags

    asked = [(name, description) for name in names] + (read_tag_list(file) if file else [])
    if not asked:
        raise click.UsageError("Give at least one tag, or a --file that lists some.")
    with configured_database().begin() as db:
        keys = [find_image(db, example).image for example in examples]
        for tag, words in asked:
            tags.ask_for(db, tag, words, keys, settings().reviewer)
    if wait:
        drain()
    _print_status([tag for tag, _ in asked], as_json)


@tags.command()
@click.argument("names", metavar="TAG...", nargs=-1, required=True)
@click.option("--undo", is_flag=True, help="Unblock them.")
@wait_option
def block(names: tuple[str, ...], undo: bool, wait: bool) -> None:
    """Hide tags from every result, and stop learning them."""
    _call("block_tag", *((name, not undo) for name in names))
    if wait:
        drain()
    _print_status(list(names))


@tags.command()
@click.argument("alias")
@click.argument("tag", required=False)
@click.option("--undo", is_flag=True, help="Make ALIAS a tag of its own again.")
@wait_option
def alias(alias: str, tag: str | None, undo: bool, wait: bool) -> None:
    """Count the evidence of ALIAS towards TAG."""
    if undo == (tag is not None):
        raise click.UsageError("Give ALIAS and TAG, or ALIAS and --undo.")
    _call("alias_tag", (alias, tag))
    if wait:
        drain()
    _print_status([alias])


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
    from tagrel_index.store import captions, proposed_aliases

    with database().begin() as db:
        if differ:
            proposed_aliases.refuse(db, *differ)
        if aliases or differ:
            print_table(("alias", "tag", "reason"), proposed_aliases.listed(db), as_json)
        else:
            print_table(("tag", "images"), captions.proposed_tags(db), as_json)


@click.command()
@click.argument("names", metavar="[TAG...]", nargs=-1)
@click.option("--all", "everything", is_flag=True, help="Every tag.")
@click.option("--stale", is_flag=True, help="The tags whose evidence has changed at all. This is the default.")
@click.option("--cancel", is_flag=True, help="Drop the queued and running training of TAGs, or of all.")
@click.option("--wait", is_flag=True, help="Show progress until the new models are in use; start workers if none run.")
def retrain(names: tuple[str, ...], everything: bool, stale: bool, cancel: bool, wait: bool) -> None:
    """Train tags again."""
    if bool(names) + everything + stale > 1:
        raise click.UsageError("Give tags, or --all, or --stale.")
    calls: list[tuple[str, ...]] = [(name,) for name in names] or [()]
    if cancel:
        say(f"Cancelled the training of {sum(_call('cancel_retraining', *calls)):,} tags.")
        return
    if wait and not names:
        configured_database()
        # Which tags are stale, or wanted at all, is known only after the latest evidence has been surveyed.
        drain()
    queued = sum(_call("retrain" if names or everything else "retrain_stale", *calls))
    say(f"Queued {queued:,} tags for training." + ("" if wait else " `tagrel wait` shows the progress."))
    if wait:
        drain()
        if names:
            _print_status(list(names))


@click.group()
def models() -> None:
    """List, compare, roll back and prune the versions of a tag's model."""


@models.command("list")
@click.argument("tag")
@json_option
def list_(tag: str, as_json: bool) -> None:
    """List the kept versions of a tag's model.

    quality is the version's AUC on held-out evidence. incumbent_quality is that of the version before it, measured on
    the same images.
    """
    from tagrel_index.store import models, tag_status

    with database().connect() as db:
        if not (found := models.versions(db, tag)):
            raise tag_status.no_model(db, tag)
    header = ("version", "state", "quality", "incumbent_quality", "source_weights", "features", "trained_at", "reason")
    print_table(header, ([getattr(row, name) for name in header] for row in found), as_json)


@models.command()
@click.argument("tag")
@click.argument("versions", nargs=2, type=int)
@json_option
def compare(tag: str, versions: tuple[int, int], as_json: bool) -> None:
    """Two versions side by side, on today's evidence."""
    from tagrel_index.cli.session import workbench
    from tagrel_index.pipeline.questions.versions import compare_versions

    with database().connect() as db:
        print_table(
            ["", *(f"version {number}" for number in versions)],
            compare_versions(workbench(), db, tag, versions),
            as_json,
        )


@models.command()
@click.argument("tag")
@click.argument("version", type=int, required=False)
@wait_option
def rollback(tag: str, version: int | None, wait: bool) -> None:
    """Switch to a kept version: by default, the one before the active one."""
    say(f"Switching {tag} to version {_call('roll_back', (tag, version))[0]}.")
    if wait:
        drain()


@models.command()
@wait_option
def switch(wait: bool) -> None:
    """Switch to the new features now, although the images or tags that are not ready for them lose their results."""
    say(f"Switching to {_call('switch_features', ())[0]}.")
    if wait:
        drain()


@models.command()
@click.option(
    "--keep", type=click.IntRange(0), default=1, show_default=True, help="Inactive versions to keep, per tag."
)
def prune(keep: int) -> None:
    """Delete old versions."""
    say(f"Deleted {_call('prune_models', (keep,))[0]:,} versions.")


COMMANDS = (tags, retrain, models)
