"""`import catalogue`, `export catalogue`, `catalogue` and `gaps`."""

from __future__ import annotations

import shutil
import sys
import tempfile
from pathlib import Path
from typing import Any

import click

from tagrel_index.cli import options
from tagrel_index.cli.inputs.catalogue_remarks import load_catalogue, role_in_words
from tagrel_index.cli.inputs.imports import TABLE, dry_run_option, import_
from tagrel_index.cli.output import counted, json_option, print_table, say
from tagrel_index.cli.results.exports import export
from tagrel_index.cli.session import configured_database, database, drain, settings, workbench
from tagrel_index.cli.vocabulary.tags import print_status, wait_option
from tagrel_index.errors import InputError

OUTPUT = click.Path(dir_okay=False, writable=True, path_type=Path)


@import_.command("catalogue")
@click.argument("path", type=TABLE)
@click.option("--name", help="The imported folder whose images the rows name, where names are ambiguous.")
@click.option("--yes", is_flag=True, help="Go on although the sheet lacks most of the last one's items.")
@options.table_options
@dry_run_option
@json_option
def import_catalogue(path: str, name: str | None, yes: bool, dry_run: bool, as_json: bool, **flags: Any) -> None:
    """A sheet with a row for each item: its id, images, title, terms and any other columns.

    Each sheet takes the place of the last, and only what changed is applied. The fields of --column are id, image,
    title, terms and term_ids. They are remembered, and --column terms=A,B names several columns.
    """
    from tagrel_index.formats.catalogue.reading import Layout, read_catalogue

    read = options.read_options(**flags)
    if dry_run:
        sheet = read_catalogue(path, read, Layout())
        say("\n".join(f"{column.name}: {role_in_words(column, sheet.layout)}" for column in sheet.layout.columns))
        rows = ((item, own.image_names, own.titles, own.labels, own.term_ids) for item, own in sheet.items.items())
        print_table(["item", "images", "titles", "terms", "term_ids"], rows, as_json)
        return
    with configured_database().begin() as db:
        remark = load_catalogue(db, path, read, name, yes)
    say(remark)


@export.command("catalogue")
@click.option("--output", "-o", type=OUTPUT, help="The file to write. Default: standard output.")
@click.option("--format", "form", type=click.Choice(["csv", "xlsx"]), help="Default: by the file's name, or else csv.")
def export_catalogue(output: Path | None, form: Any) -> None:
    """The imported sheet, with further columns for the terms that were approved or certified."""
    from tagrel_index.pipeline.exporting import catalogue
    from tagrel_index.store.audits import audit_records

    form = form or ("xlsx" if output and output.suffix.lower() == ".xlsx" else "csv")
    if form == "xlsx" and output is None and sys.stdout.isatty():
        raise click.UsageError("A workbook cannot be printed. Give --output FILE.")
    # The file may be the very sheet that was imported, so it is not opened until the new one is whole.
    with tempfile.TemporaryFile() as draft, database().begin() as db:
        counts = catalogue.export_catalogue(db, draft, form)
        draft.seek(0)
        with click.open_file(output or "-", "wb", atomic=output is not None) as stream:
            shutil.copyfileobj(draft, stream)
        unsettled = [audit for audit in audit_records.listed(db) if audit.state in ("open", "outdated")]
    say(f"Terms in the new columns: {counted(counts)}.")
    for audit in unsettled:
        say(
            f"Audit {audit.audit_id} is {audit.state}, and may certify more. See `tagrel audits show {audit.audit_id}`."
        )


@click.command()
@click.argument("item", metavar="[ID]", required=False)
@options.where_option
@json_option
def catalogue(item: str | None, matching: tuple[str, ...], as_json: bool) -> None:
    """List what each column of the catalogue is taken for. With an ID or --where, list those items."""
    from tagrel_index.store.catalogue import items, sheets

    with database().connect() as db:
        layout = sheets.layout(db)
        if item is None and not matching:
            print_table(
                ["column", "holds"], ((own.name, role_in_words(own, layout)) for own in layout.columns), as_json
            )
            return
        found = items.listed(db, item, matching)
    if item is not None and not found:
        raise InputError(f"the catalogue has no item {item!r}")
    names = [column.name for column in layout.columns]
    print_table(names, (list(map(own.cells.get, names)) for own in found), as_json)


@click.group(invoke_without_command=True)
@click.option("--by", multiple=True, metavar="COLUMN", help="Count the items that have terms, by this column.")
@click.option("--html", type=OUTPUT, help="Write the groups and the coverage to this file, as one page.")
@options.where_option
@json_option
@click.pass_context
def gaps(
    context: click.Context, by: tuple[str, ...], html: Path | None, matching: tuple[str, ...], as_json: bool
) -> None:
    """What is missing? List the groups of similar pictures that no term covers, or with --by the coverage."""
    if context.invoked_subcommand is not None:
        return
    from tagrel_index.pipeline.questions.gaps import find_gaps
    from tagrel_index.store.catalogue import coverage

    with database().begin() as db:
        places = coverage.places_of(db, by) if by else []
        if by and not html:
            print_table(coverage.Coverage._fields, coverage.counted(db, places, matching, None)[1:], as_json)
            return
        found = find_gaps(workbench(), db, matching)
        if html:
            from tagrel_index.web.gaps_report import html_report

            html.write_text(html_report(db, found, by, matching), encoding="utf-8")
            say(f"Wrote {html}.")
            return
    print_table(["group", "images", "names", "examples"], found.groups, as_json)
    advice = " `tagrel gaps name GROUP TAG` says that a group's examples show a tag." if found.groups else ""
    say(f"Groups that no term covers: {len(found.groups):,}, among {found.looked_at:,} pictures.{advice}")


@gaps.command("name")
@click.argument("group")
@click.argument("tag")
@options.where_option
@wait_option
def name_group(group: str, tag: str, matching: tuple[str, ...], wait: bool) -> None:
    """Say that the examples of a GROUP show TAG, and learn it. Give the same --where as for the list."""
    from tagrel_index.pipeline.questions.gaps import find_gaps
    from tagrel_index.store.vocabulary import tags

    with configured_database().begin() as db:
        examples = {gap.group: gap.examples for gap in find_gaps(workbench(), db, matching).groups}.get(group)
        if examples is None:
            raise InputError(f"there is no group {group!r} now; `tagrel gaps` lists today's")
        tag = tags.ask_for(db, tag, None, examples, settings().reviewer)
    say(f"{settings().reviewer} says that the group's {len(examples)} examples show {tag}.")
    if wait:
        drain()
    print_status([tag])


COMMANDS = (catalogue, gaps)
