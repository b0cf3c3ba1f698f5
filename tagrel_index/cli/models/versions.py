"""`retrain` and `models`: training tags, and choosing among their versions. Each is a function in SQL too."""

import click

from tagrel_index.cli.output import json_option, print_table, say
from tagrel_index.cli.session import configured_database, database, drain
from tagrel_index.cli.vocabulary.tags import call_each, print_status, wait_option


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
        say(f"Cancelled the training of {sum(call_each('cancel_retraining', *calls)):,} tags.")
        return
    if wait and not names:
        configured_database()
        # Which tags are stale, or wanted at all, is known only after the latest evidence has been surveyed.
        drain()
    queued = sum(call_each("retrain" if names or everything else "retrain_stale", *calls))
    say(f"Queued {queued:,} tags for training." + ("" if wait else " `tagrel wait` shows the progress."))
    if wait:
        drain()
        if names:
            print_status(list(names))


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
    from tagrel_index.store.jobs import tag_status
    from tagrel_index.store.models import model_versions

    with database().connect() as db:
        if not (found := model_versions.versions(db, tag)):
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
    say(f"Switching {tag} to version {call_each('roll_back', (tag, version))[0]}.")
    if wait:
        drain()


@models.command()
@wait_option
def switch(wait: bool) -> None:
    """Switch to the new features now, although the images or tags that are not ready for them lose their results."""
    say(f"Switching to {call_each('switch_features', ())[0]}.")
    if wait:
        drain()


@models.command()
@click.option(
    "--keep", type=click.IntRange(0), default=1, show_default=True, help="Inactive versions to keep, per tag."
)
def prune(keep: int) -> None:
    """Delete old versions."""
    say(f"Deleted {call_each('prune_models', (keep,))[0]:,} versions.")


COMMANDS = (retrain, models)
