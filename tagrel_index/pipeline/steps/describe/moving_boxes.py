"""Keeping reviewers' boxes on their objects when a picture is edited.

A box is always placed from the picture that it was drawn on, so undoing an edit brings it back.
"""

from collections.abc import Mapping

from sqlalchemy import Connection

from tagrel_index.boxes import Box
from tagrel_index.features.edits import orientation_between, thumbnail
from tagrel_index.store.inputs import descriptions
from tagrel_index.store.inputs.descriptions import Description
from tagrel_index.store.review import drawn_boxes


def move_boxes(db: Connection, described: Mapping[int, Description]) -> None:
    """Call this before the new descriptions replace the stored ones."""
    for drawn in drawn_boxes.as_drawn(db, described) if described else ():
        if drawn.drawn_on:
            drawn_on = bytes(drawn.drawn_on)
        elif stored := descriptions.preview(db, drawn.image_id):
            drawn_on = thumbnail(stored)
        else:
            continue  # the box came with the image, whose first picture this is
        preview = described[drawn.image_id].preview
        orientation = orientation_between(drawn_on, thumbnail(preview)) if preview else None
        drawn_boxes.move(db, drawn.judgment_id, drawn_on, Box(*drawn.box).turned(orientation) if orientation else None)
