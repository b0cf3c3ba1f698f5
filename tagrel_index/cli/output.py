"""Results to standard output; progress and remarks to standard error."""

import sys
import time
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import datetime
from typing import Any, TypeVar

import click

from tagrel_index.formats.tables.output import write_rows

Item = TypeVar("Item")
Report = Callable[[str, int, int | None], None]

SECONDS_BETWEEN_LINES = 10
LONGEST_UNBROKEN = 16
"""In a narrow terminal, a column of cells up to this long is left whole, and the longer columns are wrapped."""

json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")


def harmless(text: str) -> str:
    """Text from users with its control characters spelled out, so that it cannot drive the terminal."""
    return "".join(letter if letter.isprintable() or letter == "\n" else ascii(letter)[1:-1] for letter in text)


def say(text: str) -> None:
    click.echo(harmless(text), err=True)


def counted(counts: Mapping[str, int]) -> str:
    """Such as "12 new, 3 changed"."""
    return ", ".join(f"{count:,} {what.replace('_', ' ')}" for what, count in counts.items() if count) or "none"


def print_table(
    header: Sequence[str], rows: Iterable[Sequence[Any]], as_json: bool = False, spare: Collection[str] = ()
) -> None:
    """A table in a terminal, CSV in a pipe. A terminal does without the `spare` columns that hold only zeros."""
    if as_json or not sys.stdout.isatty():
        write_rows(header, rows, sys.stdout, "json" if as_json else "csv")
        return
    rows = list(rows)
    if not rows:  # a header with nothing under it looks like a fault
        click.echo("There are none.")
        return
    from rich import box
    from rich.console import Console
    from rich.table import Column, Table
    from rich.text import Text

    shown = [
        [harmless(_cell(value)) for value in (name, *values)]
        for name, *values in zip(header, *rows, strict=True)
        if name not in spare or any(values)
    ]
    columns = (
        Column(Text(cells[0]), overflow="fold", no_wrap=max(map(len, cells)) <= LONGEST_UNBROKEN) for cells in shown
    )
    table = Table(*columns, box=box.SIMPLE_HEAD)
    for line in zip(*(cells[1:] for cells in shown), strict=True):
        table.add_row(*map(Text, line))
    Console().print(table)


def _cell(value: object) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, float):
        return f"{value:.3f}"
    if isinstance(value, datetime):
        return f"{value:%Y-%m-%d %H:%M:%S}"
    if isinstance(value, memoryview):
        return f"({len(value):,} bytes)"
    if isinstance(value, list):
        return ", ".join(map(_cell, value))
    if isinstance(value, dict):
        return ", ".join(f"{name}={_cell(given)}" for name, given in value.items())
    return "" if value is None else str(value)


@contextmanager
def progress() -> Iterator[Report]:
    """Gives a function of (activity, done, total): bars in a terminal, and a line now and then in a log."""
    if not sys.stderr.isatty():
        said: dict[str, tuple[float, int]] = {}

        def line(activity: str, done: int, total: int | None) -> None:
            when, last = said.setdefault(activity, (time.monotonic(), 0))
            if done != last and (done == total or time.monotonic() - when > SECONDS_BETWEEN_LINES):
                said[activity] = time.monotonic(), done
                say(f"{activity}: {done:,}" + (f" of {total:,}" if total else ""))

        yield line
        return
    from rich import progress as bars
    from rich.console import Console

    columns = "{task.description}", bars.BarColumn(), bars.MofNCompleteColumn(), bars.TimeRemainingColumn(True, True)
    tasks: dict[str, bars.TaskID] = {}
    with bars.Progress(*columns, console=Console(stderr=True), redirect_stdout=False, refresh_per_second=4) as shown:

        def bar(activity: str, done: int, total: int | None) -> None:
            if activity not in tasks:
                tasks[activity] = shown.add_task(activity, total=total)
            shown.update(tasks[activity], completed=done, total=total)

        yield bar


def tracked(activity: str, items: Iterable[Item]) -> Iterator[Item]:
    """The items, with progress shown if going through them takes more than a moment."""
    total = len(items) if isinstance(items, Sequence) else None
    remaining, started, done = iter(items), time.monotonic(), 0
    for item in remaining:
        done += 1
        yield item
        if time.monotonic() - started > 1:
            break
    else:
        return
    with progress() as report:
        for item in remaining:
            done += 1
            if done % 100 == 0:
                report(activity, done, total)
            yield item
        report(activity, done, done)
