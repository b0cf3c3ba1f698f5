"""Reading an image's bytes from its location, only under the roots that an admin allowed."""

import errno
import hashlib
import io
import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any, cast
from urllib.parse import unquote_to_bytes, urlsplit

from sqlalchemy import Connection

from tagrel_index.errors import InputError, NotAllowedError, OutOfReachError, SetupError, UnreadableError
from tagrel_index.limits import MAX_IMAGE_BYTES
from tagrel_index.store.inputs import roots


def location_of(path: Path) -> str:
    """An absolute path as text for the database. One with unprintable or undecodable characters becomes a file URI."""
    return str(path) if str(path).isprintable() else path.as_uri()


def local_path(location: str) -> Path | None:
    if location.startswith("file:///"):
        return Path(os.fsdecode(unquote_to_bytes(location.removeprefix("file://"))))
    return Path(location) if location.startswith("/") else None


def server_of(location: str) -> str | None:
    """The host or bucket of a location, or None for a file of this machine."""
    return None if local_path(location) else location.partition("://")[2].partition("/")[0]


def opened(db: Connection, location: str) -> IO[bytes]:
    """A file of this machine is only opened, since a clip may be larger than memory. Others are fetched whole."""
    with _explaining(location):
        if path := local_path(location):
            return open_file(allowed_path(db, path))
        if location.startswith("s3://"):
            with _bucket(db, location) as bucket:
                _check_size(bucket.info(location, refresh=True)["size"])
                return io.BytesIO(bucket.cat_file(location))
        _require_https(location)
        from tagrel_index.pipeline import downloads  # most workers never need an HTTP client

        return io.BytesIO(downloads.download(location, roots.addresses(db)))


def read(db: Connection, location: str) -> bytes:
    with opened(db, location) as file, explaining_failures(location):
        _check_size(file.seek(0, io.SEEK_END))
        file.seek(0)
        return file.read()


def digest(db: Connection, location: str) -> bytes:
    with opened(db, location) as file, explaining_failures(location):
        return digest_of(file)


def digest_of(file: IO[bytes]) -> bytes:
    return hashlib.file_digest(cast(io.BufferedReader, file), "sha256").digest()


def stamp(db: Connection, location: str) -> str | None:
    """A text that changes when the file does, and costs no reading of it. None if its server gives no such thing."""
    with _explaining(location):
        if path := local_path(location):
            status = allowed_path(db, path).stat()
            # A copy can keep the time of the last write, but not that of the last change.
            return f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"
        if location.startswith("s3://"):
            with _bucket(db, location) as bucket:
                return bucket.info(location, refresh=True).get("ETag") or None
        _require_https(location)
        from tagrel_index.pipeline import downloads

        return downloads.stamp(location, roots.addresses(db))


def _require_https(location: str) -> None:
    if (scheme := urlsplit(location).scheme) != "https":
        given = f"a {scheme}: address" if scheme else "a relative path"
        raise NotAllowedError(
            f"the uri is {given}; give an absolute path, an s3:// or https:// location, or the bytes as content"
        )


@contextmanager
def explaining_failures(location: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        kind = UnreadableError if _is_lasting(error, local_path(location)) else OutOfReachError
        raise kind(f"cannot read {location}: {error.strerror or type(error).__name__}") from error


@contextmanager
def _explaining(location: str) -> Iterator[None]:
    try:
        with explaining_failures(location):
            yield
    except ValueError as error:
        raise InputError(f"the uri is malformed: {error}") from error


def _is_lasting(error: OSError, path: Path | None) -> bool:
    """Whether trying again later cannot help.

    A missing file counts as lasting only if its folder has other entries. A folder that is missing or empty may be a
    disk that is not mounted.
    """
    if isinstance(error, FileNotFoundError) and path is not None:
        with suppress(OSError):
            return any(path.parent.iterdir())
        return False
    return isinstance(error, FileNotFoundError | PermissionError | IsADirectoryError | NotADirectoryError) or (
        error.errno in (errno.ELOOP, errno.ENAMETOOLONG)
    )


def allowed_path(db: Connection, path: Path) -> Path:
    """The path with links and `..` resolved, if that lies under a root."""
    real = Path(os.path.realpath(path))
    candidates = {location_of(place) for start in (path, real) for place in (start, *start.parents)}
    allowed = (local_path(root) for root in roots.among(db, candidates))
    if not any(root and real.is_relative_to(os.path.realpath(root)) for root in allowed):
        raise NotAllowedError(f"{location_of(path)} is outside the allowed roots; see `tagrel roots add`")
    return real


def open_file(path: Path) -> IO[bytes]:
    # Without O_NONBLOCK, a named pipe would hold the worker for ever.
    file = open(path, "rb", opener=lambda name, flags: os.open(name, flags | os.O_NONBLOCK))  # noqa: SIM115
    if not stat.S_ISREG(os.fstat(file.fileno()).st_mode):
        file.close()
        raise InputError(f"{location_of(path)} is not a regular file")
    return file


def read_file(path: Path) -> bytes:
    with open_file(path) as file:
        _check_size(os.fstat(file.fileno()).st_size)
        return file.read()


@contextmanager
def _bucket(db: Connection, location: str) -> Iterator[Any]:
    parts = location.split("/")
    prefixes = ["/".join(parts[:count]) for count in range(3, len(parts) + 1)]
    if ".." in parts or not roots.among(db, prefixes):
        raise NotAllowedError(f"{location} is outside the allowed roots; see `tagrel roots add`")
    try:
        import fsspec
        from botocore.exceptions import BotoCoreError

        bucket = fsspec.filesystem("s3")
    except ImportError:
        raise SetupError("s3:// locations need an extra. In tagrel's folder, run: pip install '.[s3]'") from None
    try:
        yield bucket
    # S3fs raises OSError when the server refuses, and this when the server does not answer.
    except BotoCoreError as error:
        raise OutOfReachError(f"cannot read {location}: {type(error).__name__}") from error


def _check_size(size: int) -> None:
    if size > MAX_IMAGE_BYTES:
        raise InputError(f"the file has {size >> 20:,} MB, and the limit is {MAX_IMAGE_BYTES >> 20} MB")
