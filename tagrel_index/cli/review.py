"""`judgments` and `tokens`: a team's answers, and who may give them."""

from datetime import datetime
from typing import Any

import click

from tagrel_index.boxes import Box
from tagrel_index.cli.options import box_option, together
from tagrel_index.cli.output import json_option, print_table, say
from tagrel_index.cli.results.show import find_image
from tagrel_index.cli.session import database, drain, settings
from tagrel_index.cli.vocabulary.tags import wait_option
from tagrel_index.errors import InputError


def moment(text: str) -> datetime:
    """A time with no zone is this machine's."""
    return datetime.fromisoformat(text).astimezone()


span_options = together(
    click.option("--since", type=moment, help="From this time on, such as 2026-03-14T09:30."),
    click.option("--until", type=moment, help="Up to this time."),
)


@click.group(invoke_without_command=True)
@click.option("--reviewer", help="Only this person's.")
@click.option("--tag", help="Only this tag's.")
@span_options
@json_option
@click.pass_context
def judgments(context: click.Context, /, as_json: bool, **which: Any) -> None:
    """List who judged what and when, newest first. Subcommands add a judgment, or take a person's judgments back."""
    from tagrel_index.store.review.review_history import Filter, listed

    if context.invoked_subcommand is None:
        with database().connect() as db:
            print_table(
                ["id", "image", "tag", "relevant", "reviewer", "judged_at", "box"], listed(db, Filter(**which)), as_json
            )


@judgments.command("add")
@click.argument("image")
@click.argument("tag")
@click.argument("answer", metavar="yes|no", type=bool)
@box_option("With a yes, where it is")
def add_judgment(image: str, tag: str, answer: bool, box: Box | None) -> None:
    """Say whether IMAGE shows TAG. The setting `reviewer` says who you are."""
    from tagrel_index.store.review.judgments import Answer, add

    if box and not answer:
        raise click.UsageError("--box says where the image shows the tag, so it goes with a yes.")
    with database().begin() as db:
        key = find_image(db, image).image
        add(db, settings().reviewer, [Answer(key, tag, answer, box)])
    say(f"{settings().reviewer} says that {key} {'shows' if answer else 'does not show'} {tag}.")


@judgments.command()
@json_option
def disagreements(as_json: bool) -> None:
    """Pairs on which reviewers' latest answers differ."""
    from tagrel_index.store.review import review_history

    def names(reviewers: list[str | None]) -> object:
        return reviewers if as_json else ", ".join(name or "unknown" for name in reviewers)

    with database().connect() as db:
        found = review_history.disagreements(db)
    rows = ((row.image_key, row.tag, names(row.yes), names(row.no), row.verdict, row.settled) for row in found)
    print_table(["image", "tag", "yes", "no", "verdict", "settled"], rows, as_json)


@judgments.command("take-back")
@click.argument("reviewer")
@span_options
@wait_option
def take_back(reviewer: str, since: datetime | None, until: datetime | None, wait: bool) -> None:
    """Delete REVIEWER's judgments, and replace the models that learned from them."""
    from tagrel_index.store.review import review_history

    with database().begin() as db:
        taken = review_history.take_back(db, reviewer, since, until)
    if not taken:
        raise InputError(f"{reviewer!r} gave no judgment in that time; `tagrel judgments` lists them")
    say(f"Took back {taken:,} of {reviewer}'s judgments.")
    if wait:
        drain()


@click.group(invoke_without_command=True)
@json_option
@click.pass_context
def tokens(context: click.Context, as_json: bool) -> None:
    """List, add or revoke the tokens with which people sign in to the pages and the API."""
    from tagrel_index.store.review.tokens import Token, listed

    if context.invoked_subcommand is None:
        with database().connect() as db:
            print_table(Token._fields[1:], (token[1:] for token in listed(db)), as_json)


@tokens.command("add")
@click.argument("name")
@click.option("--role", type=click.Choice(["reader", "reviewer", "admin"]), default="reviewer", show_default=True)
def add_token(name: str, role: Any) -> None:
    """Print a new token for a person. It cannot be shown again."""
    from tagrel_index.store.review.tokens import issue

    with database().begin() as db:
        token = issue(db, name, role)
    click.echo(token)


@tokens.command()
@click.argument("name")
def revoke(name: str) -> None:
    """End a person's tokens and sessions at once. Their judgments stay."""
    from tagrel_index.store.review import tokens

    with database().begin() as db:
        if not tokens.revoke(db, name):
            raise InputError(f"{name!r} has no token; `tagrel tokens` lists them")
    say(f"Revoked the tokens of {name}.")


COMMANDS = (judgments, tokens)
