"""The command tree, and how errors become one line and an exit status."""

import atexit
import gc
import io
import signal
import sys
from typing import NoReturn

import click

from tagrel_index.cli import attach, audits, catalogue, database, review, search
from tagrel_index.cli.inputs import imports, removals
from tagrel_index.cli.jobs import services, status
from tagrel_index.cli.models import evaluation, transfer, versions
from tagrel_index.cli.results import exports, feed, show
from tagrel_index.cli.vocabulary import fields, tags, thesaurus
from tagrel_index.errors import TagrelError


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 120})
@click.version_option(package_name="tagrel", prog_name="tagrel")
def tagrel() -> None:
    """Learn a collection's own image tags from noisy evidence, and answer in SQL.

    Start with `tagrel index FOLDER`, or `tagrel demo`. Settings come from TAGREL_* variables and tagrel.toml.

    Results go to standard output, and progress to standard error. A table is drawn in a terminal, and is CSV in a pipe.
    A command that waits for work uses the workers that are running, or else starts its own until it is done.

    The exit status is 0 when done, 1 for an error, 2 for a wrong call, and 3 when `index` finished and some of this
    run's images failed. A damaged file is not tried again until it changes.
    """


for module in (
    imports,
    removals,
    search,
    show,
    feed,
    tags,
    fields,
    thesaurus,
    versions,
    transfer,
    audits,
    review,
    exports,
    catalogue,
    evaluation,
    services,
    status,
    attach,
    database,
):
    for command in module.COMMANDS:
        tagrel.add_command(command)


def main() -> None:
    # Collecting garbage while the libraries load, and again at exit, would take a quarter of a short command.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")
    for number in (signal.SIGINT, signal.SIGTERM):  # a shell starts background commands with SIGINT ignored
        signal.signal(number, signal.default_int_handler)
    try:
        sys.exit(tagrel.main(prog_name="tagrel", standalone_mode=False))
    except click.ClickException as error:
        error.show()
        sys.exit(error.exit_code)
    except click.Abort:
        _fail("interrupted. Nothing is lost: the same command goes on from here.")
    except TagrelError as error:
        _fail(str(error))
    except OSError as error:
        _fail(f"{error.filename}: {error.strerror}" if error.filename else str(error))
    except UnicodeEncodeError as error:
        _fail(f"{error.object[:80]!a} is not valid Unicode")
    except Exception as error:
        from tagrel_index.cli.session import settings
        from tagrel_index.logs import without_secrets
        from tagrel_index.store.database.connection import DATABASE_ERRORS, explain

        if not isinstance(error, DATABASE_ERRORS):
            raise
        _fail(without_secrets(explain(error), settings()))


def _fail(message: str) -> NoReturn:
    from tagrel_index.cli.output import harmless

    click.echo(f"tagrel: {harmless(message)}", err=True)
    sys.exit(1)
