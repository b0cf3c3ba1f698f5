"""Keeping the simulated demo and real images apart, so that neither teaches the other's tags."""

from pathlib import Path

from sqlalchemy import Connection

from tagrel_index.errors import InputError
from tagrel_index.pipeline.locations import location_of
from tagrel_index.store.database.connection import call
from tagrel_index.store.inputs import images, roots


def _pictures(home: Path) -> Path:
    return home / "demo" / "demo"


def prepare_demo(db: Connection, home: Path) -> Path:
    """Generate the demo if need be. Returns the folder that holds its tables, and its pictures under demo/."""
    from tagrel_index.simulation.demo import write_demo

    if images.any_outside(db, "demo/"):
        raise InputError("this collection holds other images. To see the demo, set TAGREL_HOME to a new folder.")
    folder = _pictures(home).parent
    if not (folder / "README.txt").exists():
        write_demo(folder)
    return folder


def make_room_for(db: Connection, folder: Path, home: Path) -> bool:
    """Remove the demo, if it is imported and this is another folder."""
    if folder.resolve() == _pictures(home) or not roots.remove_folder(db, location_of(_pictures(home))):
        return False
    if not images.any_outside(db):  # the next images may choose their own features
        call(db, "_drop_every_set")
    return True
