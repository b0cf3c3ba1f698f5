"""`models export`, `models import` and `tags freeze`: moving a trained vocabulary, and keeping it as it is."""

from pathlib import Path
from tempfile import TemporaryDirectory

import click

from tagrel_index.cli.models.versions import models
from tagrel_index.cli.output import say
from tagrel_index.cli.session import configured_database, database, drain, settings
from tagrel_index.cli.vocabulary.tags import tags, wait_option
from tagrel_index.errors import InputError


@models.command("export")
@click.argument("file", type=click.Path(dir_okay=False, path_type=Path))
def export_models(file: Path) -> None:
    """Write the trained vocabulary to FILE: models, fields, aliases and calibration, and no image."""
    from tagrel_index.pipeline.exporting.vocabulary import export_vocabulary

    if not file.parent.is_dir():
        raise InputError(f"there is no folder {file.parent}")
    if file.exists() and not file.is_file():
        raise InputError(f"{file} is not a regular file")
    with TemporaryDirectory(dir=file.parent, prefix=".tagrel-") as folder:
        draft = Path(folder, "vocabulary")  # an earlier file stays until this one is whole
        with draft.open("wb") as stream, database().begin() as db:
            contents = export_vocabulary(db, stream)
        draft.replace(file)
    say(f"Wrote the models of {len(contents.tags):,} tags, for the features {contents.features.name}, to {file}.")


@models.command("import")
@click.argument("file", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.option(
    "--freeze/--no-freeze", default=True, help="Never retrain the imported models on this collection's evidence."
)
@wait_option
def import_models(file: Path, freeze: bool, wait: bool) -> None:
    """Use the vocabulary in FILE. `models export` must have written it from a collection with the same features."""
    from tagrel_index.pipeline.importing.vocabulary import import_vocabulary

    with file.open("rb") as stream, configured_database().begin() as db:
        done = import_vocabulary(db, settings(), stream, str(file), freeze)
    say(f"Imported {done.new_models:,} models for the features {done.features}; {done.unchanged_models:,} were here.")
    if freeze:
        say("Their tags are frozen. `tagrel tags freeze --undo TAG` lets one learn from this collection.")
    if wait:
        drain()


@tags.command("freeze")
@click.argument("names", metavar="TAG...", nargs=-1, required=True)
@click.option("--undo", is_flag=True, help="Let them be trained again.")
def freeze_tags(names: tuple[str, ...], undo: bool) -> None:
    """Stop retraining these tags. A person's judgment on an image still overrides the model."""
    from tagrel_index.store.database.connection import call

    with configured_database().begin() as db:
        for name in names:
            call(db, "freeze_tag", name, not undo)
    say(f"{'No longer frozen' if undo else 'Frozen'}: {', '.join(names)}.")


COMMANDS = ()  # they are added to their groups above
