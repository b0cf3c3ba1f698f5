"""Recognising a photo under a new name, so that it keeps its judgments."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import closing, suppress
from pathlib import PurePosixPath

from PIL import Image
from sqlalchemy import Connection

from tagrel_index.errors import InputError
from tagrel_index.features.decoding import preview_bytes
from tagrel_index.features.parts.files import open_reader, previews
from tagrel_index.formats.companions import CAMERA_SUFFIXES, is_raw
from tagrel_index.formats.file_names import printable
from tagrel_index.formats.folders import ImageFile
from tagrel_index.pipeline.locations import digest_of, open_file
from tagrel_index.store.inputs import descriptions
from tagrel_index.store.inputs.files import KnownFile

Track = Callable[[str, list[str]], Iterable[str]]

_METADATA_BYTES = 1 << 18  # new keywords, a rating or a thumbnail change a file's size by less than this
_TURNS = (Image.Transpose.ROTATE_90, Image.Transpose.ROTATE_180, Image.Transpose.ROTATE_270)


def stamp(file: ImageFile) -> str:
    return f"{file.size}:{file.modified_ns}"


def find_moves(
    db: Connection, missing: Mapping[str, KnownFile], new: Mapping[str, ImageFile], track: Track
) -> dict[str, str]:
    """The new key of each missing file that is one of the new files. The surest and cheapest test comes first."""
    moved: dict[str, str] = {}

    def left() -> tuple[list[KnownFile], dict[str, ImageFile]]:
        arrived = set(moved.values())
        rows = [row for key, row in missing.items() if key not in moved]
        return rows, {key: file for key, file in new.items() if key not in arrived and rows}

    moved.update(_with_same_bytes(*left(), track))
    moved.update(_with_same_picture(db, *left(), track))
    moved.update(_of_same_shot(*left()))
    return moved


def _size(row: KnownFile) -> int:
    return int(row.stamp.partition(":")[0])


def _name(key: str) -> str:
    return PurePosixPath(key).name


def _with_same_bytes(missing: list[KnownFile], new: Mapping[str, ImageFile], track: Track) -> Iterator[tuple[str, str]]:
    """Only files with the size of a missing one are read."""
    by_size: defaultdict[int, list[KnownFile]] = defaultdict(list)
    for row in missing:
        by_size[_size(row)].append(row)
    for key in track("Looking for moved files", [key for key, file in new.items() if file.size in by_size]):
        file, candidates = new[key], by_size[new[key].size]
        with suppress(OSError), file.path.open("rb") as content:
            digest = digest_of(content)
            # A file that was never described has no digest, and is known by its size and time.
            same = [
                row for row in candidates if (digest == bytes(row.digest) if row.digest else row.stamp == stamp(file))
            ]
            if twin := min(same, key=lambda row: _name(row.key) != _name(key), default=None):
                candidates.remove(twin)
                yield twin.key, key


def _with_same_picture(
    db: Connection, missing: list[KnownFile], new: Mapping[str, ImageFile], track: Track
) -> Iterator[tuple[str, str]]:
    """Finds files whose metadata was edited, their orientation included. They still give exactly the stored preview.

    Only files with the name of a missing one, or nearly its size, are decoded.
    """
    described = [row for row in missing if row.preview_length]
    names, sizes = {_name(row.key) for row in described}, {_size(row) // _METADATA_BYTES for row in described}
    near = {size + step for size in sizes for step in (-1, 0, 1)}
    by_length: defaultdict[int, list[KnownFile]] = defaultdict(list)
    for row in described:
        by_length[row.preview_length].append(row)
    likely = [key for key, file in new.items() if _name(key) in names or file.size // _METADATA_BYTES in near]
    for key in track("Looking for moved and edited files", likely):
        for preview in _previews(new[key]) if any(by_length.values()) else ():
            same = [row for row in by_length.get(len(preview), ()) if descriptions.preview(db, row.id) == preview]
            if twin := min(same, key=lambda row: _name(row.key) != _name(key), default=None):
                by_length[len(preview)].remove(twin)
                yield twin.key, key
                break


def _previews(file: ImageFile) -> Iterator[bytes]:
    # The file's own job will name the cause of an error.
    with suppress(OSError, InputError), open_file(file.path) as content, closing(open_reader(content)) as reader:
        whole, picture, _ = previews(reader)
        yield whole or b""
        yield from (preview_bytes(picture.transpose(turn)) for turn in _TURNS if picture)


def _of_same_shot(missing: list[KnownFile], new: Mapping[str, ImageFile]) -> Iterator[tuple[str, str]]:
    """A raw file and its JPEG are one photo. It takes the JPEG's key when that appears, and the raw's when it goes."""
    shots = {_shot(row.key): row.key for row in missing}
    for key, file in new.items():
        if (old := shots.get(_shot(key))) is None:
            continue
        gained_jpeg = any(printable(raw.name) == _name(old) for raw, _ in file.beside.raws)
        lost_jpeg = is_raw(file.path) and PurePosixPath(old).suffix.lower() in CAMERA_SUFFIXES
        if gained_jpeg or lost_jpeg:
            yield shots.pop(_shot(key)), key


def _shot(key: str) -> str:
    return key.rpartition(".")[0].casefold()
