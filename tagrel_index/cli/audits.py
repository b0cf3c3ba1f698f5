"""`audits`: proving the precision of suggestions from a few judgments."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import click

from tagrel_index.cli.options import among_option, where_option
from tagrel_index.cli.output import harmless, json_option, print_table, say
from tagrel_index.cli.session import database
from tagrel_index.errors import InputError

if TYPE_CHECKING:
    from sqlalchemy import Connection

    from tagrel_index.store.audits.audit_records import Audit

audit_argument = click.argument("audit_id", metavar="AUDIT", type=click.IntRange(0, 2**31 - 1))
COLUMNS = (
    *("audit_id", "state", "tag", "field", "min_precision", "judged", "estimate", "low", "threshold", "pairs"),
    *("standing", "key_prefix", "waiting", "refused", "matching"),
)


def _known(db: Connection, audit_id: int) -> Audit:
    from tagrel_index.store.audits.audit_records import numbered

    if not (found := numbered(db, audit_id)):
        raise InputError(f"there is no audit {audit_id}; `tagrel audits` lists them")
    return found


def _print(found: list[Audit], as_json: bool) -> None:
    print_table(COLUMNS, ([getattr(audit, name) for name in COLUMNS] for audit in found), as_json)


def _report(db: Connection, audit_id: int, as_json: bool) -> None:
    from tagrel_index.store.audits import audit_records

    audit = _known(db, audit_id)
    if as_json:
        _print([audit], as_json)
    else:
        click.echo(harmless(f"Audit {audit.audit_id}, of {audit.scope}, is {audit.state}. {audit.in_words()}"))
        if len(parts := audit_records.parts(db, audit_id, rounds=0)) > 1:
            for part in parts:
                click.echo(harmless(f"  {part.name}: {part.state}, with {part.suggestions:,} suggestions"))
    if audit_records.queue(db, audit_id):
        say(f"Judge its pairs on the Audits page of `tagrel up`, or see `tagrel audits queue {audit.audit_id}`.")


@click.group(invoke_without_command=True)
@json_option
@click.pass_context
def audits(context: click.Context, as_json: bool) -> None:
    """Prove how precise the suggested tags are, from a few judgments. With no subcommand, list the audits."""
    from tagrel_index.store.audits.audit_records import listed

    if context.invoked_subcommand is None:
        with database().connect() as db:
            _print(listed(db), as_json)


@audits.command()
@click.argument("precision", type=float)
@click.option("--tag", help="Audit this tag's suggestions. Default: all suggestions.")
@click.option("--field", help="Audit this field's suggestions.")
@click.option(
    "--max-judgments",
    type=click.IntRange(10, 10_000),
    help="The most judgments to ask for. Default: 300 for each field at a precision of 0.9, and 600 at 0.95.",
)
@click.option("--standing", is_flag=True, help="Go on to certify later uploads, from a few spot checks.")
@click.option("--key-prefix", help="Only the images whose key starts with this.")
@among_option
@where_option
@json_option
def start(precision: float, as_json: bool, **options: Any) -> None:
    """Start an audit, to find the suggestions of which at least the share PRECISION, such as 0.95, is right."""
    from tagrel_index.store.audits import audit_records

    asked = audit_records.Request(precision, **options)
    with database().begin() as db:
        audit_id = audit_records.start(db, asked)
    with database().connect() as db:
        _report(db, audit_id, as_json)


@audits.command()
@audit_argument
@json_option
def show(audit_id: int, as_json: bool) -> None:
    """Say how far an audit has come, and what it has proven."""
    with database().connect() as db:
        _report(db, audit_id, as_json)


@audits.command()
@audit_argument
@json_option
def queue(audit_id: int, as_json: bool) -> None:
    """List the pairs to judge next.

    To answer, add a column `relevant` of 1 and 0, and give the file to `tagrel import judgments`. Then run this again,
    until it lists nothing.
    """
    from tagrel_index.store.audits import audit_records
    from tagrel_index.store.catalogue.items import with_items

    with database().connect() as db:
        _known(db, audit_id)
        print_table(*with_items(db, ["image", "tag"], audit_records.queue(db, audit_id)), as_json)


@audits.command()
@audit_argument
@json_option
def renew(audit_id: int, as_json: bool) -> None:
    """Extend an audit to today's models and images. What it certifies stays, and its answers still count."""
    from tagrel_index.store.database.connection import call

    with database().begin() as db:
        call(db, "renew_audit", audit_id)
    with database().connect() as db:
        _report(db, audit_id, as_json)


@audits.command()
@audit_argument
def drop(audit_id: int) -> None:
    """Delete an audit and its certificate. Its answers stay as judgments, and go on to train models."""
    from tagrel_index.store.database.connection import call

    with database().begin() as db:
        call(db, "drop_audit", audit_id)
    say(f"Dropped audit {audit_id}.")


COMMANDS = (audits,)
