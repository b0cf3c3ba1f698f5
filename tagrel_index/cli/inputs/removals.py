"""`removals`: machine tags that left their sidecars in bulk, and wait for a person's word."""

from __future__ import annotations

from typing import TYPE_CHECKING

import click

from tagrel_index.cli.output import json_option, print_table, say
from tagrel_index.cli.session import database

if TYPE_CHECKING:
    from tagrel_index.store.inputs.sidecar_rejections import Removals


def removal_remarks(found: Removals) -> list[str]:
    remarks = []
    if found.stored:
        remarks.append(f'Machine tags that were removed from sidecars, now stored as a "no": {found.stored:,}.')
    if found.waiting:
        remarks.append(
            f"Machine tags that were removed from sidecars in bulk, and wait for your word: {found.waiting:,}. "
            "An editor may have saved an older list. `tagrel removals` lists them, `tagrel removals accept` stores "
            'each as a "no", and `tagrel removals dismiss` lets the next export write them again.'
        )
    return remarks


@click.group(invoke_without_command=True)
@json_option
@click.pass_context
def removals(context: click.Context, as_json: bool) -> None:
    """List the machine tags that were removed from sidecars in bulk. None counts as a "no" until you accept them."""
    from tagrel_index.store.inputs import sidecar_rejections

    if context.invoked_subcommand is None:
        with database().connect() as db:
            print_table(["image", "tag"], sidecar_rejections.waiting(db), as_json)


@removals.command()
def accept() -> None:
    """The removals were meant: store a "no" for each."""
    from tagrel_index.store.inputs import sidecar_rejections

    with database().begin() as db:
        count = sidecar_rejections.accept(db)
    say(f"Accepted {count:,} removals.")


@removals.command()
def dismiss() -> None:
    """The removals were not meant: the next export writes the tags again."""
    from tagrel_index.store.inputs import sidecar_rejections

    with database().begin() as db:
        count = sidecar_rejections.dismiss(db)
    say(f"Dismissed {count:,} removals. `tagrel export annotations --format xmp` writes the tags again.")


COMMANDS = (removals,)
