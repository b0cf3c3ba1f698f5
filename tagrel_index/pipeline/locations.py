"""Reading an image's bytes from its location, only under the roots that an admin allowed."""

import os
import stat
from pathlib import Path
from urllib.parse import unquote_to_bytes, urlsplit

from sqlalchemy import Connection

from tagrel_index.errors import InputError, SetupError
from tagrel_index.limits import MAX_IMAGE_BYTES
from tagrel_index.store import images


class NotAllowedError(InputError):
    """The location is one that workers do not read."""


def location_of(path: Path) -> str:
    """An absolute path as text for the database: itself, or a file URI when its name is not valid Unicode."""
    return str(path) if str(path).isprintable() else path.as_uri()


def local_path(location: str) -> Path | None:
    if location.startswith("file:///"):
        return Path(os.fsdecode(unquote_to_bytes(location.removeprefix("file://"))))
    return Path(location) if location.startswith("/") else None


def read(db: Connection, location: str) -> bytes:
    try:
        if path := local_path(location):
            return read_file(allowed_path(db, path))
        if location.startswith("s3://"):
            return _read_object(db, location)
        scheme = urlsplit(location).scheme
    except OSError as error:
        raise InputError(f"cannot read {location}: {error.strerror or type(error).__name__}") from error
    except ValueError as error:
        raise InputError(f"the uri is malformed: {error}") from error
    given = f"a {scheme}: address" if scheme else "a relative path"
    raise NotAllowedError(f"the uri is {given}; give an absolute path, an s3:// location, or the bytes as content")


def allowed_path(db: Connection, path: Path) -> Path:
    """The path with links and `..` resolved, if that lies under a root."""
    real = Path(os.path.realpath(path))
    candidates = {location_of(place) for start in (path, real) for place in (start, *start.parents)}
    roots = (local_path(root) for root in images.roots_among(db, candidates))
    if not any(root and real.is_relative_to(os.path.realpath(root)) for root in roots):
        raise NotAllowedError(f"{location_of(path)} is outside the allowed roots; see `tagrel roots add`")
    return real


def read_file(path: Path) -> bytes:
    # Without O_NONBLOCK, a named pipe would hold the worker for ever.
    with open(path, "rb", opener=lambda name, flags: os.open(name, flags | os.O_NONBLOCK)) as file:
        status = os.fstat(file.fileno())
        if not stat.S_ISREG(status.st_mode):
            raise InputError(f"{location_of(path)} is not a regular file")
        _check_size(status.st_size)
        return file.read()


def _read_object(db: Connection, location: str) -> bytes:
    parts = location.split("/")
    prefixes = ["/".join(parts[:count]) for count in range(3, len(parts) + 1)]
    if ".." in parts or not images.roots_among(db, prefixes):
        raise NotAllowedError(f"{location} is outside the allowed roots; see `tagrel roots add`")
    try:
        import fsspec

        bucket = fsspec.filesystem("s3")
    except ImportError:
        raise SetupError("s3:// locations need an extra. In tagrel's folder, run: pip install '.[s3]'") from None
    _check_size(bucket.info(location, refresh=True)["size"])
    return bytes(bucket.cat_file(location))


def _check_size(size: int) -> None:
    if size > MAX_IMAGE_BYTES:
        raise InputError(f"the file has {size >> 20:,} MB, and the limit is {MAX_IMAGE_BYTES >> 20} MB")
