"""`db`: the private cluster, the schema, and backups."""

from pathlib import Path

import click

from tagrel_index.cli.output import say
from tagrel_index.cli.session import configured_database, database, settings


@click.group()
def db() -> None:
    """The database: the private cluster, or the one in TAGREL_DATABASE_URL."""


@db.command()
def start() -> None:
    """Start the private cluster, creating it if need be."""
    database()
    say("The database is ready.")


@db.command()
def stop() -> None:
    """Stop the private cluster."""
    from tagrel_index.store.database.cluster import Cluster

    say("Stopped." if Cluster(settings().home).stop() else "The private cluster is not running.")


@db.command()
def url() -> None:
    """Print the URL for psql and other programs. A password in it is left out."""
    from tagrel_index.store.database.connection import public_url

    click.echo(public_url(database()))


@db.command()
def upgrade() -> None:
    """Install or upgrade tagrel's schema."""
    from tagrel_index.store.database import schema

    schema.upgrade(schema.reach_server(settings()), settings())
    configured_database()
    say(f"The schema is at revision {schema.REVISIONS[-1]}.")


@db.command()
@click.argument("file", type=click.Path(dir_okay=False, path_type=Path))
def backup(file: Path) -> None:
    """Write the whole collection to FILE: evidence, previews, vectors, models, results and settings."""
    from tagrel_index.store.database import schema
    from tagrel_index.store.database.backup import back_up

    say(f"Writing {file}.")
    back_up(schema.reach_server(settings()), file)  # not upgraded first: this is what one does before an upgrade
    say(f"Wrote {file.stat().st_size / 1e6:,.1f} MB. Photos that tagrel knows by their location are not in it.")


@db.command()
@click.argument("file", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.option("--replace", is_flag=True, help="Delete the collection that the database holds now.")
def restore(file: Path, replace: bool) -> None:
    """Bring back a collection from a backup, wholly or not at all."""
    from tagrel_index.store.attach import attachments
    from tagrel_index.store.database import schema
    from tagrel_index.store.database.backup import restore

    engine = schema.reach_server(settings())
    say(f"Reading {file}.")
    restore(engine, file, replace)
    schema.upgrade(engine, settings())  # which also gives the roles their rights again
    with engine.begin() as connection:
        schema.analyze(connection)
        say("Restored.")
        for table in attachments.listed(connection):
            if table.problem:
                say(f"The table {table.table_name} was attached, and its images are back. But {table.problem}.")


COMMANDS = (db,)
