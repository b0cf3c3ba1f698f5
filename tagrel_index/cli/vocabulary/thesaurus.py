"""`import thesaurus`, `export thesaurus`, `terms`, and restricting a branch."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import click

from tagrel_index.cli import options
from tagrel_index.cli.inputs.imports import TABLE, dry_run_option, import_
from tagrel_index.cli.output import counted, json_option, print_table, say
from tagrel_index.cli.results.exports import export
from tagrel_index.cli.session import configured_database, database, drain, settings
from tagrel_index.cli.vocabulary.tags import call_each, tags, wait_option

if TYPE_CHECKING:
    from tagrel_index.pipeline.importing.thesaurus import ThesaurusReport

SHOWN_WORDS = 5


@import_.command("thesaurus")
@click.argument("path", type=TABLE)
@click.option("--prune", is_flag=True, help="Make plain tags of the terms that the file no longer has.")
@click.option("--force", is_flag=True, help="Go on although most of the terms would be renamed.")
@options.plain_table_options
@dry_run_option
@json_option
def import_thesaurus(path: str, prune: bool, force: bool, dry_run: bool, as_json: bool, **flags: Any) -> None:
    """Terms with their ids, variants and broader terms: a table of id,label,broader, or SKOS.

    Import it again after a change. Terms are then renamed and moved, and keep their judgments.
    """
    from tagrel_index.formats.text import open_source
    from tagrel_index.formats.thesauri.reading import read_thesaurus
    from tagrel_index.pipeline.importing import thesaurus

    read = options.read_options(**flags)
    with open_source(path) as source:
        given = read_thesaurus(source, read)
    if dry_run:
        rows = ((t.id, t.label(settings().language), t.broader, [own.text for own in t.labels]) for t in given)
        print_table(["term_id", "label", "broader_ids", "labels"], rows, as_json)
        return
    with configured_database().begin() as db:
        report = thesaurus.import_thesaurus(db, given, read, prune, force)
    say(_remark(report, prune))


def _remark(report: ThesaurusReport, prune: bool) -> str:
    changes = {"new": report.new, "renamed": report.renamed, "moved": report.moved}
    remarks = [f"Terms: {counted({'read': report.terms, **changes})}."]
    if report.sharing_a_label:
        remarks.append(
            f"{report.sharing_a_label:,} terms share a label with another. Their tags have a broader term in brackets."
        )
    if report.missing:
        fate = "They are plain tags now." if prune else "They stay; --prune would make plain tags of them."
        remarks.append(f"Terms from before that this file lacks: {report.missing:,}. {fate}")
    if report.unplaced:
        remarks.append(
            f"Tags on images that could mean several terms: {len(report.unplaced):,}, such as "
            f"{', '.join(map(repr, report.unplaced[:SHOWN_WORDS]))}. They imply nothing until you give their ids, "
            "or say which is meant with `tagrel tags alias`."
        )
    return "\n".join(remarks)


@export.command("thesaurus")
@click.option("--format", "syntax", type=click.Choice(["turtle", "xml", "json-ld"]), default="turtle")
def export_thesaurus(syntax: str) -> None:
    """The terms and the plain tags, with their variants and broader terms, as SKOS."""
    from tagrel_index.formats.thesauri.skos import skos_text
    from tagrel_index.store.vocabulary.terms import for_export

    with database().connect() as db:
        click.echo(skos_text(for_export(db), syntax))


@click.command()
@click.argument("under", metavar="[TAG]", required=False)
@json_option
def terms(under: str | None, as_json: bool) -> None:
    """List the thesaurus, or the branch of one TAG."""
    from tagrel_index.store.jobs import tag_status
    from tagrel_index.store.vocabulary.terms import listed

    with database().connect() as db:
        found = listed(db, under)
        if under is not None and not found:
            raise tag_status.no_model(db, under)
    header = ("term_id", "tag", "label", "broader", "variants", "restriction")
    rows = ([getattr(row, name) for name in header] for row in found)
    joined = (["|".join(cell) if isinstance(cell, list) else cell for cell in row] for row in rows)
    print_table(header, rows if as_json else joined, as_json, spare=("variants", "restriction"))


@tags.command("search-only")
@click.argument("names", metavar="TAG...", nargs=-1)
@click.option("--headings", is_flag=True, help="Every term that has narrower ones, each alone.")
@click.option("--alone", is_flag=True, help="Only these tags, and not those below them.")
@click.option("--undo", is_flag=True, help="Propose them again.")
@wait_option
def search_only(names: tuple[str, ...], headings: bool, alone: bool, undo: bool, wait: bool) -> None:
    """Keep tags and their branches out of annotations, queues and audits. Searches go on using their models."""
    from tagrel_index.store.vocabulary.terms import restrict_headings

    if not (names or headings):
        raise click.UsageError("Give at least one tag, or --headings.")
    if headings:
        with configured_database().begin() as db:
            say(f"Headings changed: {restrict_headings(db, not undo):,}.")
    _restrict(names, None if undo else "search_only", not alone, wait)


@tags.command("switch-off")
@click.argument("names", metavar="TAG...", nargs=-1, required=True)
@click.option("--undo", is_flag=True, help="Switch them on again.")
@wait_option
def switch_off(names: tuple[str, ...], undo: bool, wait: bool) -> None:
    """Never guess these tags, or any below them, such as those of ethnicity. What people wrote is still found."""
    _restrict(names, None if undo else "off", True, wait)


def _restrict(names: tuple[str, ...], restriction: str | None, branch: bool, wait: bool) -> None:
    done = {
        "search_only": "Searched, and never proposed",
        "off": "Switched off",
        None: "Restriction lifted",
    }
    counts = call_each("restrict_tag", *((name, restriction, branch) for name in names))
    for name, count in zip(names, counts, strict=True):
        say(f"{done[restriction]}: {name!r}{f' and {count - 1:,} below it' if count > 1 else ''}.")
    if wait:
        drain()


COMMANDS = (terms,)
