"""Turning what is said of files into evidence about their pages and scenes, which are what a training sees."""

from collections.abc import Sequence
from itertools import chain, islice
from typing import Any

import numpy as np
from sqlalchemy import Connection

from tagrel_index.evidence.collection import MAX_SAMPLE, Names
from tagrel_index.store.inputs import parts
from tagrel_index.store.inputs.vectors import Ids, Vectors
from tagrel_index.store.vocabulary import evidence


def with_parts(db: Connection, image_ids: Sequence[int]) -> list[int]:
    """The images and, as far as memory allows, the parts of those that are files. Short files teach most, so lead."""
    shortest_first = sorted(parts.by_file(db, image_ids).values(), key=len)
    return [*image_ids, *islice(chain.from_iterable(shortest_first), MAX_SAMPLE)]


def on_parts(
    db: Connection, found: Any, members: Ids, rows: Ids, vectors: Vectors, tag_ids: Sequence[int], names: Names | None
) -> Any:
    """`found`, the evidence about `members`, and that about their files on the parts that probably show its tag.

    `rows` has each member's row in `vectors`, and `tag_ids` the tag of each row in `names`.
    """
    file_of = parts.files_of(db, members.tolist())
    of_files = evidence.of_images(db, np.setdiff1d(list(file_of.values()), members)) if file_of else found[:0]
    # A no to a file is evidence about each of its parts already.
    of_files = of_files[(of_files["strength"] > 0) & np.isin(of_files["tag_id"], tag_ids)]
    if not len(of_files):
        return found
    from tagrel_index.evidence.parts import Wholes  # scipy.stats is slow to load

    whole_ids, wholes = np.unique([file_of.get(image, image) for image in members.tolist()], return_inverse=True)
    counts = {file: len(own) for file, own in parts.by_file(db, set(file_of.values())).items()}
    is_complete = np.bincount(wholes) >= [counts.get(whole, 1) for whole in whole_ids.tolist()]
    collection = Wholes(vectors, rows, wholes, is_complete)
    column_of = {tag: column for column, tag in enumerate(tag_ids)}
    placed = [found]
    for tag in np.unique(of_files["tag_id"]).tolist():
        own, said = found[found["tag_id"] == tag], of_files[of_files["tag_id"] == tag]
        rejected = np.isin(members, own["image_id"][own["strength"] < 0])
        accepted = np.isin(members, own["image_id"]) & ~rejected
        tagged = np.isin(whole_ids, said["image_id"]) | (np.bincount(wholes, accepted) > 0)
        name = names.vectors[column_of[tag]] if names and names.vectors[column_of[tag]].any() else None
        showing: dict[int, list[int]] = {}
        for part in members[collection.showing(tagged, accepted, rejected, name)].tolist():
            showing.setdefault(file_of.get(part, part), []).append(part)
        heirs = [showing.get(file, []) for file in said["image_id"].tolist()]
        placed.append(np.repeat(said, list(map(len, heirs))))
        placed[-1]["image_id"] = list(chain.from_iterable(heirs))
    return np.concatenate(placed)
