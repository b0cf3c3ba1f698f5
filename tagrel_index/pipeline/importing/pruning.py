"""Telling deleted photos from those that are only offline, and deciding which may be removed without asking."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from pathlib import PurePosixPath

from sqlalchemy import Connection

from tagrel_index.formats.folders import Scan
from tagrel_index.store.inputs import images
from tagrel_index.store.review import judgments

MOST_JUDGED_UNASKED = 4  # losing more judged photos than this at once is more likely a mishap than a wish


@dataclass
class Absent:
    """The keys of the known images that a scan did not find."""

    gone: list[str] = field(default_factory=list)
    excluded: list[str] = field(default_factory=list)
    offline: dict[str, list[str]] = field(default_factory=dict)  # by the folder or link that does not answer
    with_their_folder: set[str] = field(default_factory=set)  # those whose whole folder is gone or excluded


@dataclass(frozen=True)
class Doubtful:
    """A removal that would delete many judgments, and needs to be confirmed."""

    keys: list[str]
    judgments: int
    judged_images: int


def sort_absent(name: str, keys: Iterable[str], found: Scan) -> Absent:
    """Sort the missing images into gone, excluded and offline.

    An unmounted disk leaves a broken link, or a folder with no image in it. A deleted folder leaves neither.
    """
    absent = Absent()
    occupied = {place for file in found.files for place in _places(file.relative)}
    occupied |= {place for left_out in found.excluded for place in _places(left_out)}
    for key in keys:
        places = _places(key.removeprefix(f"{name}/"))
        nearest = next(place for place in places if place in found.folders)
        if unreachable := next((place for place in places if place in found.unreachable), None):
            absent.offline.setdefault(f"{name}/{unreachable}", []).append(key)
        elif found.excluded.intersection(places):
            absent.excluded.append(key)
            absent.with_their_folder.add(key)
        elif nearest not in occupied:
            absent.offline.setdefault(f"{name}/{nearest}".rstrip("/"), []).append(key)
        else:
            absent.gone.append(key)
            if nearest != places[1]:
                absent.with_their_folder.add(key)
    return absent


def within_reach(name: str, key: str, found: Scan) -> bool:
    """Whether the scan could have seen the image, had it been there."""
    return found.unreachable.isdisjoint(_places(key.removeprefix(f"{name}/")))


def prune(db: Connection, absent: Absent, confirmed: bool) -> Doubtful | None:
    """Remove the gone and the excluded images, or none of them if that would delete judgments in bulk."""
    keys = [*absent.gone, *absent.excluded]
    if not keys:
        return None
    # A dry run, so that the judgments which would pass to a copy are not counted as lost.
    with db.begin_nested() as trial:
        judgments.pass_to_copies(db, keys)
        judged = judgments.counts(db, keys)
        trial.rollback()
    if not confirmed and _in_bulk(judged, absent):
        return Doubtful(keys, sum(judged.values()), len(judged))
    remove(db, keys)
    return None


def remove(db: Connection, keys: Collection[str]) -> None:
    judgments.pass_to_copies(db, keys)
    images.delete(db, keys)


def _in_bulk(judged: Collection[str], absent: Absent) -> bool:
    return len(judged) > MOST_JUDGED_UNASKED or not absent.with_their_folder.isdisjoint(judged)


def _places(relative: str) -> list[str]:
    """The path itself, and each folder above it, up to the imported folder, which is ""."""
    return [relative, *(parent.as_posix() for parent in PurePosixPath(relative).parents[:-1]), ""]
