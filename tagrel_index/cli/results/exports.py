"""`export`: results as CSV, JSON, JSON Lines or XMP sidecars, or for a labelling tool."""

import sys
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import click

from tagrel_index.cli.inputs.removals import removal_remarks
from tagrel_index.cli.options import together
from tagrel_index.cli.output import counted, json_option, say, tracked
from tagrel_index.cli.session import database, workbench
from tagrel_index.errors import TagrelError
from tagrel_index.formats.tables.output import write_rows

FORMS = ("csv", "json", "jsonl", "xmp")
PRINTED_FOR_TOOLS, FOLDERS_FOR_TOOLS = ("coco", "cvat", "fiftyone", "label-studio"), ("voc", "yolo")


def format_option(forms: Sequence[str], description: str) -> Callable[[Any], Any]:
    return click.option("--format", "form", type=click.Choice(forms), default="csv", help=description)


sidecar_options = together(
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
export_options = together(
    format_option(FORMS, "xmp writes a sidecar beside each image; the others print."), sidecar_options
)


@click.group()
def export() -> None:
    """Print results, or write them to XMP sidecars. The images themselves are never changed."""


certified_option = click.option("--certified", is_flag=True, help="Only the pairs that an audit has certified.")


@export.command()
@certified_option
@format_option(
    [*FORMS, *PRINTED_FOR_TOOLS, *FOLDERS_FOR_TOOLS],
    "xmp writes a sidecar beside each image, voc and yolo write a folder, and the others print.",
)
@click.option("--to", type=click.Path(file_okay=False, path_type=Path), help="With voc or yolo: the new folder.")
@click.option("--no-boxes", is_flag=True, help="For a labelling tool: only the tags of whole images.")
@sidecar_options
def annotations(certified: bool, to: Path | None, no_boxes: bool, **flags: Any) -> None:
    """The tags that each image gets, as image,tag,rank,probability. Rank 1 is the image's best tag."""
    from tagrel_index.store.results import annotations

    if (flags["form"] in FOLDERS_FOR_TOOLS) != (to is not None):
        raise click.UsageError("--format voc and --format yolo need --to FOLDER, and no other format takes it.")
    if flags["form"] not in FORMS and not flags["remove"]:
        _export_for_tool(flags["form"], to, certified, not no_boxes)
        return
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
    _export("fields", ["image", "field", "tag", "probability"], rows, form, as_json)


@export.command()
@table_options
def items(form: Any, as_json: bool) -> None:
    """Each item's value of each field, as item,field,tag,probability."""
    from tagrel_index.store.vocabulary.fields import of_items

    _export("items", ["item", "field", "tag", "probability"], of_items, form, as_json)


@export.command()
@table_options
def texts(form: Any, as_json: bool) -> None:
    """The words that were read in each picture, as image,text."""
    from tagrel_index.store.search.texts import listed

    _export("texts", ["image", "text"], listed, form, as_json)


def _export_for_tool(form: str, folder: Path | None, certified: bool, with_boxes: bool) -> None:
    from tagrel_index.pipeline.exporting.datasets import DatasetExport

    if form == "yolo" and not with_boxes:
        raise click.UsageError("--no-boxes does not go with yolo, which holds nothing else.")
    with database().connect() as db:
        run = DatasetExport(db, form, lambda error: say(str(error)), partial(tracked, "Exporting"))
        run.write(sys.stdout, folder, certified, with_boxes)
    failed, left_out, paged = (run.counts.pop(name, 0) for name in ("failed", "left out", "of documents and clips"))
    say(f"Exported: {counted(run.counts)}.")
    if paged:
        say(f"Left out, since {form} lists only files of one picture: {paged:,} annotations of documents and clips.")
    if left_out:
        advice = " --no-boxes gives every annotation as a tag of its whole image." * (form in PRINTED_FOR_TOOLS)
        say(f"Left out, since {form} needs a box for them and they have none: {left_out:,} annotations.{advice}")
    if failed:
        raise TagrelError(f"{failed:,} images could not be exported; the rest were")


def _export(
    what: str,
    header: Sequence[str],
    rows: Callable[[Any], Iterable[Sequence[Any]]],
    form: Any,
    as_json: bool,
    naming: Any = None,
    remove: bool = False,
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
