"""`export`: results as CSV, JSON, JSON Lines or XMP sidecars."""

import sys
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any

import click

from tagrel_index.cli.inputs.removals import removal_remarks
from tagrel_index.cli.options import together
from tagrel_index.cli.output import counted, json_option, say, tracked
from tagrel_index.cli.session import database, workbench
from tagrel_index.errors import TagrelError
from tagrel_index.formats.tables.output import write_rows

export_options = together(
    click.option(
        "--format",
        "form",
        type=click.Choice(["csv", "json", "jsonl", "xmp"]),
        default="csv",
        help="xmp writes a sidecar beside each image; the others print.",
    ),
    click.option(
        "--naming",
        type=click.Choice(["append", "replace"]),
        default="append",
        help="How to name new sidecars. append gives a.jpg.xmp, for digiKam, darktable and Immich. "
        "replace gives a.xmp, for Lightroom, which reads the sidecars of raw files only.",
    ),
    click.option("--remove", is_flag=True, help="With xmp: take all that tagrel wrote out of the sidecars."),
    json_option,
)


@click.group()
def export() -> None:
    """Print results, or write them to XMP sidecars. The images themselves are never changed."""


certified_option = click.option("--certified", is_flag=True, help="Only the pairs that an audit has certified.")


@export.command()
@certified_option
@export_options
def annotations(certified: bool, **flags: Any) -> None:
    """The tags that each image gets, as image,tag,rank,probability. Rank 1 is the image's best tag."""
    from tagrel_index.store.results import annotations

    what, rows = "certified" if certified else "annotations", partial(annotations.every, only_certified=certified)
    _export(what, ["image", "tag", "rank", "probability"], rows, **flags)


@export.command()
@certified_option
@export_options
def boxes(certified: bool, **flags: Any) -> None:
    """Where each annotation is seen, as image,tag,xmin,ymin,xmax,ymax,drawn, or in sidecars as MWG regions."""
    from tagrel_index.store.results.boxes import TagBox, listed

    what, rows = "certified boxes" if certified else "boxes", partial(listed, only_certified=certified)
    _export(what, ["image", *TagBox._fields[1:]], rows, **flags)


@export.command()
@export_options
def suspects(**flags: Any) -> None:
    """The owner tags that are probably wrong, as image,tag,probability,suggestion."""
    from tagrel_index.store.results import suspect_tags

    _export("suspects", ["image", "tag", "probability", "suggestion"], suspect_tags.listed, **flags)


@export.command()
@click.option("--tag", "tags", multiple=True, metavar="TAG", help="A tag to score; more may follow it. Default: all.")
@click.argument("more", metavar="[TAG...]", nargs=-1)
@export_options
def scores(tags: tuple[str, ...], more: tuple[str, ...], **flags: Any) -> None:
    """Every image's score for each tag, as image,tag,score,probability. They are computed from the active models."""
    from tagrel_index.pipeline.questions.lookup import all_scores
    from tagrel_index.store.jobs import tag_status

    with database().connect() as db:
        asked = [*tags, *more] or [
            row.tag for row in tag_status.every(db) if row.version and row.state not in ("blocked", "alias")
        ]
    header = ["image", "tag", "score", "probability"]
    _export("scores", header, lambda db: all_scores(workbench(), db, asked), tags=asked, **flags)


table_options = together(
    click.option("--format", "form", type=click.Choice(["csv", "json", "jsonl"]), default="csv"), json_option
)


@export.command()
@certified_option
@table_options
def fields(certified: bool, form: Any, as_json: bool) -> None:
    """Each image's value of each field, as image,field,tag,probability."""
    from tagrel_index.store.vocabulary.fields import of_images

    rows = partial(of_images, only_certified=certified)
    _export("fields", ["image", "field", "tag", "probability"], rows, form, None, False, as_json)


@export.command()
@table_options
def items(form: Any, as_json: bool) -> None:
    """Each item's value of each field, as item,field,tag,probability."""
    from tagrel_index.store.vocabulary.fields import of_items

    _export("items", ["item", "field", "tag", "probability"], of_items, form, None, False, as_json)


@export.command()
@table_options
def texts(form: Any, as_json: bool) -> None:
    """The words that were read in each picture, as image,text."""
    from tagrel_index.store.search.texts import listed

    _export("texts", ["image", "text"], listed, form, None, False, as_json)


def _export(
    what: str,
    header: Sequence[str],
    rows: Callable[[Any], Iterable[Sequence[Any]]],
    form: Any,
    naming: Any,
    remove: bool,
    as_json: bool,
    tags: Sequence[str] = (),
) -> None:
    if remove and form != "xmp":
        raise click.UsageError("--remove goes with --format xmp.")
    with database().connect() as db:
        if form != "xmp":
            write_rows(header, rows(db), sys.stdout, "json" if as_json else form)
            return
        from tagrel_index.pipeline.exporting.sidecars import SidecarExport

        run = SidecarExport(db, lambda error: say(str(error)), partial(tracked, "Writing sidecars"))
        counts = run.remove() if remove else run.write(what, naming, tags)
    say(f"Sidecars: {counted(counts)}.")
    for remark in removal_remarks(run.removals):
        say(remark)
    if counts["failed"]:
        raise TagrelError(f"{counts['failed']:,} sidecars could not be written; the rest were")


COMMANDS = (export,)
