"""`evaluate`."""

import json
from pathlib import Path
from typing import Any

import click

from tagrel_index.cli import options
from tagrel_index.cli.inputs.imports import TABLE
from tagrel_index.cli.output import json_option, print_table, progress, say
from tagrel_index.cli.session import database, workbench


@click.command()
@click.option(
    "--truth", type=TABLE, required=True, help="image,tag,relevant rows, or a column of 0 and 1 for each tag."
)
@click.option("--baselines", is_flag=True, help="Also measure the methods that the 2013 paper compares with.")
@click.option("--ablation", is_flag=True, help="Also run the 2013 ablation and the 2014 runs. This trains many models.")
@click.option("--html", type=click.Path(dir_okay=False, path_type=Path), help="Write a report with plots to this file.")
@click.option("--name", help="The imported folder whose images the truth names, where names are ambiguous.")
@options.table_options
@json_option
def evaluate(
    truth: str, baselines: bool, ablation: bool, html: Path | None, name: str | None, as_json: bool, **flags: Any
) -> None:
    """Measure the live models against ground truth. Nothing stored is changed."""
    from tagrel_index.evaluation.evaluate import evaluate
    from tagrel_index.evaluation.report import html_report, tables
    from tagrel_index.formats.labels.records import read_records
    from tagrel_index.pipeline.importing.rows import folder_of
    from tagrel_index.pipeline.questions.trial import build_trial

    if html and not html.parent.is_dir():
        raise click.BadParameter(f"there is no folder {html.parent}", param_hint="--html")
    with database().connect() as db:
        records = read_records("judgments", truth, options.read_options(**flags))
        trial = build_trial(workbench(), db, records, name, folder_of(truth))
    with progress() as report:
        result = evaluate(trial, baselines, ablation, report)
    for warning in result["warnings"]:
        say(f"Warning: {warning}")
    if as_json:
        click.echo(json.dumps(result))
    else:
        for title, header, rows in tables(result):
            say(f"\n{title}")
            print_table(header, rows)
    if html:
        html.write_text(html_report(result), encoding="utf-8")
        say(f"Wrote {html}.")


COMMANDS = (evaluate,)
