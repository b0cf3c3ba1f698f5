"""`status`, `wait`, `failures`, `doctor`, `settings` and `roots`."""

import json
import re
from contextlib import suppress
from pathlib import Path

import click

from tagrel_index.cli.inputs.folder_remarks import as_flags
from tagrel_index.cli.output import counted, harmless, json_option, print_table, say
from tagrel_index.cli.session import configured_database, database, drain, settings
from tagrel_index.errors import InputError, TagrelError


@click.command()
@json_option
def status(as_json: bool) -> None:
    """Images, tags, the backlog and whatever blocks it, live workers and failures."""
    from tagrel_index.store.jobs import status

    with database().connect() as db:
        now = status.read(db, settings())
    if as_json:
        click.echo(json.dumps(now.as_json(), default=str))
        return
    waiting = [kind for kind in now.jobs if kind.oldest]
    backlog = counted({kind.kind: kind.queued + kind.running for kind in waiting})
    oldest = f"; the oldest for {max(kind.oldest_seconds or 0 for kind in waiting):.0f} s" if waiting else ""
    idle = " (`tagrel wait` or `tagrel up` starts some)" if waiting else ""
    doing = ", ".join(f"{worker.worker} ({worker.doing or 'idle'})" for worker in now.workers)
    release = now.release
    lines = [
        f"Images    {counted(now.images)}",
        f"Tags      {counted(now.tags)}",
        f"Backlog   {backlog}{oldest}",
        release
        and f"Release   {release.state} with {release.models:,} new models: "
        f"{release.ranges_done:,} of {release.ranges:,} ranges of images are done",
        *(f"Blocked   {blocker.cause}" for blocker in now.blockers),
        f"Workers   {doing or 'none' + idle}",
        f"Failures  {now.failures:,}" + (" (`tagrel failures` lists them)" if now.failures else ""),
    ]
    click.echo(harmless("\n".join(line for line in lines if line)))


@click.command()
@click.option("--timeout", type=click.FloatRange(0), help="Give up after this many seconds, with exit status 1.")
def wait(timeout: float | None) -> None:
    """Wait until no job is left. If no workers are running, this starts some for as long as it takes."""
    configured_database()
    drain(timeout)


@click.command()
@click.option("--retry", is_flag=True, help="Queue them again.")
@json_option
def failures(retry: bool, as_json: bool) -> None:
    """Work that was given up, with its image or tag and the cause."""
    from tagrel_index.store.database.connection import call
    from tagrel_index.store.jobs import failures

    with database().begin() as db:
        if retry:
            say(f"Queued {call(db, 'retry_failures'):,} jobs again. `tagrel wait` runs them.")
        else:
            header = ["image", "error", "attempts", "kind", "tag", "failed_at"]
            print_table(header, (row[: len(header)] for row in failures.listed(db)), as_json)


@click.command()
@json_option
def doctor(as_json: bool) -> None:
    """Check the database, broker, models, stored blobs and optional parts, and say what to do about each."""
    from tagrel_index.cli.jobs.checks import run_checks

    results = run_checks()
    print_table(["check", "result", "detail"], results, as_json)
    if failed := [check for check, result, _ in results if result == "failed"]:
        raise TagrelError(f"these checks failed: {', '.join(failed)}")


@click.command("settings")
@click.argument("name", required=False)
@click.argument("given", metavar="[VALUE]", required=False)
@json_option
def settings_(name: str | None, given: str | None, as_json: bool) -> None:
    """Show the collection's settings, or change one and queue the work that follows."""
    from pydantic import ValidationError

    from tagrel_index.pipeline.configure import configure
    from tagrel_index.settings import CollectionSettings, refusal, source_of
    from tagrel_index.store.database import stored_settings

    if name is not None and name not in CollectionSettings.model_fields:
        raise click.BadParameter(f"choose from {', '.join(CollectionSettings.model_fields)}", param_hint="NAME")
    if name is not None and given is not None:
        parsed: object = given
        with suppress(ValueError):
            parsed = json.loads(given)
        try:
            asked = CollectionSettings.model_validate({name: parsed}).model_dump(include={name})
        except ValidationError as error:
            raise refusal(error) from None
        if configure(database(), settings(), asked):
            say("Changed. Running workers, or `tagrel wait`, do the work that follows.")
        if settings().asked_of_collection().get(name, asked[name]) != asked[name]:
            say(f"Warning: {source_of(name)} sets {name} too, and the next command that changes things will follow it.")
    with database().connect() as db:
        stored = stored_settings.read(db).model_dump(include={name} if name else None)
    print_table(["setting", "value"], stored.items(), as_json)


@click.group(invoke_without_command=True)
@json_option
@click.pass_context
def roots(context: click.Context, as_json: bool) -> None:
    """The places that workers may read images from. An imported folder is one, and has its choices."""
    from tagrel_index.store.inputs import roots

    if context.invoked_subcommand is None:
        with database().connect() as db:
            listed = [(*root, as_flags(roots.choices(db, root.name))) for root in roots.listed(db)]
        print_table(["location", "name", "choices"], listed, as_json)


def _root(place: str) -> str:
    from tagrel_index.pipeline.locations import location_of

    return place.rstrip("/") if re.match(r"(?i)(s3|https?)://", place) else location_of(Path(place).resolve())


@roots.command("add")
@click.argument("place")
def add_root(place: str) -> None:
    """Allow a folder, or an s3:// or https:// prefix. `tagrel failures --retry` then tries refused images again."""
    from tagrel_index.store.inputs import roots

    with database().begin() as db:
        roots.allow(db, [_root(place)])


@roots.command("remove")
@click.argument("place")
def remove_root(place: str) -> None:
    """Stop allowing a place. Its images stay."""
    from tagrel_index.store.inputs import roots

    with database().begin() as db:
        flags = as_flags(roots.choices(db, roots.name_of(db, _root(place))))
        if not roots.disallow(db, _root(place)):
            raise InputError(f"{place} is not a root; `tagrel roots` lists them")
    if flags:
        say(f"The folder's choices went with it. If you import it again, give them again: {flags}")


COMMANDS = (status, wait, failures, doctor, settings_, roots)
