"""Flags that several commands share."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, TypeVar, get_args

import click

from tagrel_index.boxes import Box
from tagrel_index.cli.output import say
from tagrel_index.errors import InputError
from tagrel_index.formats.kinds import COLUMNS, EXTRA_COLUMNS, CatalogueField
from tagrel_index.formats.options import FORMATS, ReadOptions

Command = TypeVar("Command", bound=Callable[..., Any])


def together(*options: Callable[[Any], Any]) -> Callable[[Command], Command]:
    def decorate(command: Command) -> Command:
        for option in reversed(options):
            command = option(command)
        return command

    return decorate


def box_option(meaning: str) -> Callable[[Command], Command]:
    return click.option(
        "--box",
        type=Box.checked,
        metavar="XMIN,YMIN,XMAX,YMAX",
        help=f"{meaning}, in fractions of the upright picture's width and height.",
    )


def _keys_in(_context: click.Context, _option: click.Parameter, path: str | None) -> list[str] | None:
    if path is None:
        return None
    from tagrel_index.formats.text import open_lines

    with open_lines(path) as lines:
        return [line.rstrip("\r\n") for line in lines]


among_option = click.option(
    "--among",
    type=click.Path(exists=True, dir_okay=False, allow_dash=True),
    callback=_keys_in,
    help="Only the keys on this file's lines.",
)
skip_option = click.option(
    "--skip-bad-rows", is_flag=True, help="List wrong rows and go on, rather than import nothing."
)
folder_tags_option = click.option(
    "--folder-tags/--no-folder-tags", default=None, help="The names of subfolders are tags too."
)

exclude_option = click.option(
    "--exclude",
    multiple=True,
    metavar="PATTERN",
    help="Leave out the folders and files whose path ends with PATTERN, such as drafts or '*.png'. May be repeated. "
    "An imported folder remembers it.",
)
where_option = click.option(
    "--where",
    "matching",
    multiple=True,
    metavar="COLUMN=VALUE",
    help="Only the items with this value in a column of the catalogue. != is not, ~ contains, and < or > compares a "
    "number. May be repeated.",
)
text_options = together(
    click.option("--list-separator", help='The character between joined tags, or "space" or "none".'),
    click.option("--encoding", help="The encoding of a table, and of keywords that are not Unicode, such as cp1250."),
)

column_option = click.option(
    "--column", "columns", multiple=True, metavar="FIELD=HEADER", help="Which column holds a field."
)
separator_option = click.option("--separator", help='The character between cells, or "tab" or "space".')
sheet_option = click.option("--sheet", help="The name or number of a workbook's sheet.")

plain_table_options = together(
    column_option,
    separator_option,
    click.option("--encoding", help="The table's encoding, such as cp1250."),
    sheet_option,
    skip_option,
)
table_options = together(
    click.option("--format", type=click.Choice(FORMATS), help="The table's format. Default: by its name and content."),
    column_option,
    click.option("--no-header", is_flag=True, help="The first row is data."),
    separator_option,
    click.option(
        "--decimal",
        type=click.Choice([".", ","]),
        help="The decimal mark, which says whether 1.000 is one or a thousand.",
    ),
    text_options,
    sheet_option,
    click.option("--ids", type=click.Path(exists=True), help="The image ids that go line for line with a WebUPV file."),
    skip_option,
)

folder_options = together(
    click.option("--name", help="The first part of the images' keys. Default: the folder's name."),
    click.option(
        "--copy/--no-copy", default=None, help="Store the bytes in the database, for workers that cannot see the files."
    ),
    click.option(
        "--prune", is_flag=True, help="Remove the images whose files are gone, with their tags and judgments."
    ),
    click.option(
        "--yes", is_flag=True, help="Do not ask before --prune deletes many judgments, or a catalogue loses most items."
    ),
    click.option(
        "--relocate", is_flag=True, help="Use this when a folder that was imported before has moved to this path."
    ),
    click.option("--keywords/--no-keywords", default=None, help="Read owner tags from the images and their sidecars."),
    folder_tags_option,
    exclude_option,
    click.option("--include", multiple=True, metavar="PATTERN", help="Take back an --exclude PATTERN."),
)


def report_bad_row(error: InputError) -> None:
    say(f"Skipped {error}")


def read_options(skip_bad_rows: bool, columns: tuple[str, ...], **flags: Any) -> ReadOptions:
    if any("=" not in pair for pair in columns):
        raise click.BadParameter("write it as FIELD=HEADER, such as image=Filename", param_hint="--column")
    named = dict(pair.split("=", 1) for pair in columns)
    return ReadOptions(columns=named, on_bad_row=report_bad_row if skip_bad_rows else None, **flags)


def for_each_table(read: ReadOptions, paths: Mapping[str, str]) -> dict[str, ReadOptions]:
    """The options of each kind. `--column FIELD=` is for every table that has the field, and `KIND.FIELD=` for one."""
    fields = {kind: (*own, *EXTRA_COLUMNS.get(kind, ())) for kind, own in COLUMNS.items()}
    fields["catalogue"] = get_args(CatalogueField)
    known = [name for kind in paths for field in fields[kind] for name in (field, f"{kind}.{field}")]
    if unknown := read.columns.keys() - known:
        offered = "; ".join(f"the fields of {kind} are {', '.join(fields[kind])}" for kind in paths)
        raise InputError(f"--column {min(unknown)}=...: {offered or 'no table is given'}")
    reads = {}
    for kind in paths:
        columns = {
            field: read.columns[name]
            for field in fields[kind]
            for name in (field, f"{kind}.{field}")
            if name in read.columns
        }
        prefix = f"{kind}." if len(set(paths.values())) > 1 else ""
        # A wide table is one of tags or judgments, and its file may hold the captions too.
        form = None if read.format == "wide" and "tag" not in fields[kind] else read.format
        reads[kind] = replace(read, columns=columns, column_prefix=prefix, format=form)
    return reads
