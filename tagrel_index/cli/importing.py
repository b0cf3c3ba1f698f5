"""`index`, `demo` and `import`."""

from __future__ import annotations

import time
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from tagrel_index.cli import options
from tagrel_index.cli.output import counted, json_option, print_table, say, tracked
from tagrel_index.cli.session import configured_database, database, drain, settings
from tagrel_index.formats.options import ReadOptions

if TYPE_CHECKING:
    from sqlalchemy import Connection

    from tagrel_index.pipeline.importing.folder import FolderReport
    from tagrel_index.pipeline.importing.rows import Imported

FOLDER = click.Path(exists=True, file_okay=False, path_type=Path)
EXISTING = click.Path(exists=True, path_type=Path)
TABLE = click.Path(exists=True, allow_dash=True)
FOLDER_FLAGS = ("name", "copy", "prune", "relocate", "keywords", "folder_tags")

dry_run_option = click.option("--dry-run", is_flag=True, help="Print the rows as read. Needs no database.")
keys_option = click.option("--keys", type=EXISTING, help="The list of keys that goes with an .npy file.")


def load_folder(db: Connection, folder: Path, **flags: Any) -> FolderReport:
    from tagrel_index.pipeline.importing.demo import make_room_for
    from tagrel_index.pipeline.importing.folder import FolderOptions, import_folder

    if make_room_for(db, folder, settings().home):
        say("Removed the simulated demo, so that nothing is learned from it.")
    watching = "settle_seconds" in flags
    return import_folder(db, folder, FolderOptions(**flags), iter if watching else partial(tracked, "Reading files"))


def folder_remark(report: FolderReport) -> str:
    remark = f"Images in {report.name}: {counted(report.counts)}."
    if report.skipped:
        remark += f" Skipped: {counted(report.skipped)}."
    return remark + (" --prune removes the missing ones." if report.counts["missing"] else "")


def _load_table(db: Connection, kind: str, path: str, read: ReadOptions, folder: str | None = None) -> str:
    from tagrel_index.formats.records import read_records
    from tagrel_index.pipeline.importing.rows import import_records

    records = tracked(f"Reading {kind}", read_records(kind, path, read))
    return _rows_remark(kind, import_records(db, kind, records, folder, read.on_bad_row))


def _rows_remark(kind: str, imported: Imported) -> str:
    unknown = f", {imported.unknown:,} skipped for naming no one image" if imported.unknown else ""
    return f"Rows of {kind}: {imported.read:,} read, {imported.added:,} new{unknown}."


@click.command()
@click.argument("folder", type=FOLDER)
@click.option("--tags", type=TABLE, help="A table of owner tags: image,tag.")
@click.option("--clicks", type=TABLE, help="A click log: image,query,clicks.")
@click.option("--searches", type=TABLE, help="Search results: image,query,rank,engine.")
@click.option("--judgments", type=TABLE, help="People's judgments: image,tag,relevant.")
@click.option("--vectors", type=EXISTING, help="Your own features: an .npz of keys and vectors.")
@keys_option
@options.folder_options
@options.table_options
@json_option
def index(folder: Path, vectors: Path | None, keys: Path | None, as_json: bool, **flags: Any) -> None:
    """Import a folder, learn its tags, and annotate it. Run again, it does only what changed."""
    from tagrel_index.cli.summary import summarise
    from tagrel_index.pipeline.importing.rows import import_vectors
    from tagrel_index.store import models

    started = time.monotonic()
    tables = {kind: flags.pop(kind) for kind in ("tags", "clicks", "searches", "judgments")}
    for_folder = {flag: flags.pop(flag) for flag in FOLDER_FLAGS}
    read = options.read_options(**flags)
    engine = configured_database()
    with engine.begin() as db:
        newest_model = models.newest_id(db)
        report = load_folder(db, folder, **for_folder)
        remarks = [folder_remark(report)]
        if vectors:
            remarks.append(_rows_remark("vectors", import_vectors(db, vectors, keys, report.name, read.on_bad_row)))
        remarks += [_load_table(db, kind, path, read, report.name) for kind, path in tables.items() if path]
    say("\n".join(remarks))
    drain()
    with engine.connect() as db:
        summarise(db, report.name, newest_model, time.monotonic() - started, as_json)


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
@dry_run_option
@json_option
def images(folder: Path, dry_run: bool, as_json: bool, **flags: Any) -> None:
    """A folder of images, with the keywords in and beside them."""
    from tagrel_index.formats.folders import printable, scan

    if dry_run:
        found, name = scan(folder), flags["name"] or printable(folder.resolve().name)
        print_table(["image", "bytes"], ((f"{name}/{file.relative}", file.size) for file in found.files), as_json)
        say(f"Skipped: {counted(found.skipped)}.")
        return
    with configured_database().begin() as db:
        remark = folder_remark(load_folder(db, folder, **flags))
    say(remark)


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


def _table_command(kind: str, description: str) -> click.Command:
    @import_.command(kind, help=f"{description} PATH may be - for standard input.")
    @click.argument("path", type=TABLE)
    @click.option("--name", help="The imported folder whose images the rows name, where names are ambiguous.")
    @options.table_options
    @dry_run_option
    @json_option
    def command(path: str, name: str | None, dry_run: bool, as_json: bool, **flags: Any) -> None:
        from tagrel_index.formats.kinds import COLUMNS
        from tagrel_index.formats.records import read_records

        read = options.read_options(**flags)
        if dry_run:
            header = COLUMNS[kind][:2] if kind == "tags" else COLUMNS[kind]
            rows = ((record.image, *record.values)[: len(header)] for record in read_records(kind, path, read))
            print_table(header, rows, as_json)
            return
        with configured_database().begin() as db:
            if name is None and Path(path).is_dir():
                from tagrel_index.pipeline.locations import location_of
                from tagrel_index.store.roots import name_of

                name = name_of(db, location_of(Path(path).resolve()))
            remark = _load_table(db, kind, path, read, name)
        say(remark)

    return command


options.folder_tags_option(_table_command("tags", "Owner tags: a table of image,tag, or a folder's keywords."))
_table_command("clicks", "A click log: image,query,clicks.")
_table_command("searches", "Search results: image,query,rank,engine.")
_table_command("judgments", "People's judgments: image,tag,relevant.")

COMMANDS = (index, demo, import_)
