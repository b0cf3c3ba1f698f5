"""`index`, `demo` and `import`."""

from __future__ import annotations

import sys
import time
from dataclasses import replace
from itertools import chain, islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from tagrel_index.cli import options
from tagrel_index.cli.inputs.catalogue_remarks import load_catalogue
from tagrel_index.cli.inputs.folder_remarks import folder_remark, skipped_remark
from tagrel_index.cli.output import json_option, print_table, say, tracked
from tagrel_index.cli.session import configured_database, database, drain, settings
from tagrel_index.errors import TagrelError
from tagrel_index.formats.kinds import COLUMNS
from tagrel_index.formats.options import ReadOptions

if TYPE_CHECKING:
    from sqlalchemy import Connection

    from tagrel_index.pipeline.importing.folder import FolderReport
    from tagrel_index.pipeline.importing.rows import Imported

FOLDER = click.Path(exists=True, file_okay=False, path_type=Path)
EXISTING = click.Path(exists=True, path_type=Path)
TABLE = click.Path(exists=True, allow_dash=True)
FOLDER_FLAGS = ("name", "copy", "prune", "relocate", "keywords", "folder_tags", "exclude", "include", "yes")
SOME_IMAGES_FAILED = 3  # the exit status
SAMPLED_RECORDS = 100
UNANSWERED = "no image was removed, since judgments would go with them. To remove them, add --yes."

dry_run_option = click.option("--dry-run", is_flag=True, help="Print the rows as read. Needs no database.")
again_option = click.option("--again", is_flag=True, help="Also add the rows that an earlier import has brought.")
keys_option = click.option("--keys", type=EXISTING, help="The list of keys that goes with an .npy file.")


def load_folder(db: Connection, folder: Path, **flags: Any) -> FolderReport:
    from tagrel_index.pipeline.importing.demo import make_room_for
    from tagrel_index.pipeline.importing.folder import FolderOptions, import_folder

    if make_room_for(db, folder, settings().home):
        say("Removed the simulated demo, so that nothing is learned from it.")
    if "settle_seconds" in flags:  # a watched folder shows no progress
        return import_folder(db, folder, FolderOptions(**flags))
    return import_folder(db, folder, FolderOptions(**flags), tracked)


def _ask_about_removal(report: FolderReport) -> bool:
    """Asked after the import has committed, so that no lock waits on a person. False if nobody is there to answer."""
    from tagrel_index.pipeline.importing.pruning import remove

    if report.doubtful and not sys.stdin.isatty():
        return False
    if report.doubtful and click.confirm("Remove them?", err=True):
        with database().begin() as db:
            remove(db, report.doubtful.keys)
        say(f"Removed {len(report.doubtful.keys):,} images.")
    return True


def _load_table(
    db: Connection, kind: str, path: str, read: ReadOptions, folder: str | None, again: bool = False
) -> str:
    from tagrel_index.formats.labels.records import read_records
    from tagrel_index.pipeline.importing.rows import folder_of, import_records
    from tagrel_index.store.review.judgments import sign

    sign(db, settings().reviewer)
    records = tracked(f"Reading {kind}", read_records(kind, path, read))
    return _rows_remark(kind, import_records(db, kind, records, folder, read.on_bad_row, again, folder_of(path)))


def _rows_remark(kind: str, imported: Imported) -> str:
    unknown = f", {imported.unknown:,} skipped for naming no one image" if imported.unknown else ""
    remark = f"Rows of {kind}: {imported.read:,} read, {imported.added:,} new{unknown}."
    if ending := imported.by_ending:
        remark += f" {ending.total:,} names were matched by their ends, such as {ending.image} to {ending.key}."
    if imported.repeated:
        why = "are counted already" if kind == "clicks" else "were imported before, and corrected or withdrawn since"
        remark += f" {imported.repeated:,} {why}; `tagrel import {kind} --again` would add them all the same."
    return remark


@click.command()
@click.argument("folder", type=FOLDER)
@click.option("--catalogue", type=TABLE, help="A sheet with a row for each item, as for `import catalogue`.")
@click.option("--tags", type=TABLE, help="A table of owner tags: image,tag.")
@click.option("--clicks", type=TABLE, help="A click log: image,query,clicks.")
@click.option("--searches", type=TABLE, help="Search results: image,query,rank,engine.")
@click.option("--judgments", type=TABLE, help="People's judgments: image,tag,relevant.")
@click.option("--items", type=TABLE, help="Which photos show the same thing: image,item.")
@click.option("--captions", type=TABLE, help="Titles, captions or descriptions: image,text.")
@click.option("--vectors", type=EXISTING, help="Your own features: an .npz of keys and vectors.")
@keys_option
@options.folder_options
@options.table_options
@json_option
def index(folder: Path, vectors: Path | None, keys: Path | None, as_json: bool, **flags: Any) -> None:
    """Import a folder, learn its tags, and annotate it. Run again, it does only what changed.

    The exit status is 3 if it finished, and some of this run's images failed.
    """
    from tagrel_index.cli.inputs.summary import summarise
    from tagrel_index.pipeline.importing.rows import import_vectors
    from tagrel_index.store.jobs import failures
    from tagrel_index.store.models import model_versions

    started = time.monotonic()
    tables = {kind: flags.pop(kind) for kind in ("catalogue", *COLUMNS)}
    for_folder = {flag: flags.pop(flag) for flag in FOLDER_FLAGS}
    read = options.read_options(**flags)
    # Beside a table, --list-separator speaks of the table, and "space" would cut every keyword of two words.
    for_folder |= {"encoding": read.encoding, "list_separator": None if any(tables.values()) else read.list_separator}
    reads = options.for_each_table(read, {kind: path for kind, path in tables.items() if path})
    engine = configured_database()
    with engine.begin() as db:
        newest_model, begun = model_versions.newest_id(db), failures.now(db)
        report = load_folder(db, folder, **for_folder)
        remarks = [folder_remark(report)]
        if vectors:
            remarks.append(_rows_remark("vectors", import_vectors(db, vectors, keys, report.name, read.on_bad_row)))
        if sheet := reads.pop("catalogue", None):
            remarks.append(load_catalogue(db, tables["catalogue"], sheet, report.name, for_folder["yes"]))
        remarks += [_load_table(db, kind, tables[kind], own, report.name) for kind, own in reads.items()]
    say("\n".join(remarks))
    answered = _ask_about_removal(report)
    drain()
    with engine.connect() as db:
        summarise(db, report.name, newest_model, time.monotonic() - started, as_json)
        # Vectors may bring images whose keys do not start with the folder's name.
        failed = failures.images_since(db, begun, "" if vectors else f"{report.name}/")
    if not answered:
        raise TagrelError(UNANSWERED)
    if failed:
        say(f"Images that failed in this run: {failed:,}. `tagrel failures` gives the causes.")
        sys.exit(SOME_IMAGES_FAILED)


@click.command()
@json_option
@click.pass_context
def demo(context: click.Context, as_json: bool) -> None:
    """Index a small simulated collection: drawn pictures with noisy tags, clicks and search ranks."""
    from tagrel_index.pipeline.importing.demo import prepare_demo

    with database().connect() as db:
        folder = prepare_demo(db, settings().home)
    say(f"The demo is simulated: its pictures, tags and logs were generated into {folder}.")
    tables = {kind: str(folder / f"{kind}.csv") for kind in ("tags", "clicks", "searches")}
    context.invoke(index, folder=folder / "demo", columns=(), as_json=as_json, **tables)


@click.group("import")
def import_() -> None:
    """Load files and queue their work. `tagrel wait` or running workers do it."""


@import_.command()
@click.argument("folder", type=FOLDER)
@options.folder_options
@options.text_options
@dry_run_option
@json_option
def images(folder: Path, dry_run: bool, as_json: bool, **flags: Any) -> None:
    """A folder of images, with the keywords in and beside them."""
    from tagrel_index.formats.file_names import printable
    from tagrel_index.formats.folders import scan

    if dry_run:
        found, name = scan(folder, flags["exclude"]), flags["name"] or printable(folder.resolve().name)
        print_table(["image", "bytes"], ((f"{name}/{file.relative}", file.size) for file in found.files), as_json)
        say(skipped_remark(found.skipped, found.other_kinds))
        return
    with configured_database().begin() as db:
        report = load_folder(db, folder, **flags)
    say(folder_remark(report))
    if not _ask_about_removal(report):
        raise TagrelError(UNANSWERED)


@import_.command()
@click.argument("path", type=EXISTING)
@keys_option
@options.skip_option
@dry_run_option
@json_option
def vectors(path: Path, keys: Path | None, skip_bad_rows: bool, dry_run: bool, as_json: bool) -> None:
    """Your own features: .npz, .npy with --keys, or a folder with feature.bin."""
    from tagrel_index.formats.vectors import read_vectors

    on_bad_row = options.report_bad_row if skip_bad_rows else None
    if dry_run:
        print_table(["image", "vector"], read_vectors(path, keys, on_bad_row), as_json)
        return
    from tagrel_index.pipeline.importing.rows import import_vectors

    with configured_database().begin() as db:
        imported = import_vectors(db, path, keys, on_bad_row=on_bad_row)
    say(_rows_remark("vectors", imported))


def _print_records(kind: str, path: str, read: ReadOptions, as_json: bool) -> None:
    from tagrel_index.formats.labels.records import read_records

    records = read_records(kind, path, read)
    head = list(islice(records, SAMPLED_RECORDS))
    header = COLUMNS[kind][:2] if kind == "tags" else COLUMNS[kind]
    if kind == "judgments" and any(record.reviewer or record.time for record in head):
        header += ("reviewer", "judged_at")
    rows = ((record.image, *record.values, record.reviewer, record.time) for record in chain(head, records))
    print_table(header, (row[: len(header)] for row in rows), as_json)


def _as_imported(db: Connection, folder: Path, name: str | None, read: ReadOptions) -> tuple[str | None, ReadOptions]:
    """The name of a folder whose keywords are to be read, and the options with its remembered choices filled in."""
    from tagrel_index.pipeline.locations import location_of
    from tagrel_index.store.inputs import roots

    own_name = roots.name_of(db, location_of(folder.resolve()))
    chosen = roots.choices(db, own_name)
    return name or own_name, replace(
        read,
        exclude=(*chosen.exclude, *read.exclude),
        encoding=read.encoding or chosen.encoding,
        list_separator=read.list_separator or chosen.list_separator,
        folder_tags=chosen.folder_tags if read.folder_tags is None else read.folder_tags,
    )


def _table_command(kind: str, description: str) -> click.Command:
    @import_.command(kind, help=f"{description} PATH may be - for standard input.")
    @click.argument("path", type=TABLE)
    @click.option("--name", help="The imported folder whose images the rows name, where names are ambiguous.")
    @options.table_options
    @dry_run_option
    @json_option
    def command(path: str, name: str | None, dry_run: bool, as_json: bool, again: bool = False, **flags: Any) -> None:
        read = options.read_options(**flags)
        if dry_run:
            _print_records(kind, path, read, as_json)
            return
        with configured_database().begin() as db:
            if Path(path).is_dir():
                name, read = _as_imported(db, Path(path), name, read)
            remark = _load_table(db, kind, path, read, name, again)
        say(remark)

    return command


_tags_command = _table_command("tags", "Owner tags: a table of image,tag, or a folder's keywords.")
options.together(options.folder_tags_option, options.exclude_option)(_tags_command)
again_option(_table_command("clicks", "A click log: image,query,clicks."))
_table_command("searches", "Search results: image,query,rank,engine.")
again_option(_table_command("judgments", "People's judgments: image,tag,relevant, and perhaps reviewer,judged_at."))
_table_command("items", "Which photos show the same thing, such as one product: image,item.")
_table_command("captions", "Titles, captions or descriptions: image,text.")

COMMANDS = (index, demo, import_)
