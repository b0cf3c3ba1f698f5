"""Saving a file in someone else's folder. It is written whole or not at all, and keeps its owner."""

import os
import secrets
import shutil
import stat
from contextlib import suppress
from pathlib import Path

_ANY_WRITER = stat.S_IWUSR | stat.S_IWGRP | stat.S_IWOTH
_READ_AND_WRITE = 0o666


def check_writable(path: Path) -> None:
    """Refuse a read-only file. The mode is checked too, because `os.access` lets root write anything."""
    if path.exists() and not (os.access(path, os.W_OK) and path.stat().st_mode & _ANY_WRITER):
        raise PermissionError(0, "it is read-only")


def save(path: Path, content: bytes, like: Path) -> None:
    """A file that exists keeps its owner, mode, extended attributes and links. A new one is as private as `like`."""
    real = path.resolve()
    check_writable(real)
    draft = real.with_name(f".tagrel-{secrets.token_hex(8)}")
    try:
        _write(draft, content, os.O_CREAT | os.O_EXCL)
        if not real.exists():
            _take_owner(draft, like)
            with suppress(OSError):  # a memory card or a Windows share has no modes
                draft.chmod(like.stat().st_mode & _READ_AND_WRITE | stat.S_IWUSR)
            draft.replace(real)
        elif real.stat().st_nlink == 1 and _take_owner(draft, real):
            with suppress(OSError):
                shutil.copystat(real, draft)
                os.utime(draft)  # editors notice a changed sidecar by its time
            draft.replace(real)
        else:
            # Replacing the file would change its owner or break its hard links, so it is overwritten in place. Writing
            # the draft has shown that the disk has room, and the draft remains if this write is cut short by a crash.
            _write(real, content, 0)
    finally:
        draft.unlink(missing_ok=True)


def _write(path: Path, content: bytes, flags: int) -> None:
    with os.fdopen(os.open(path, os.O_WRONLY | flags, 0o600), "wb") as file:
        file.write(content)
        file.truncate()
        file.flush()
        os.fsync(file.fileno())


def _take_owner(draft: Path, original: Path) -> bool:
    """True if the draft now has the original's owner and group."""
    wanted = original.stat()
    for owner, group in ((-1, wanted.st_gid), (wanted.st_uid, -1)):
        with suppress(OSError):
            os.chown(draft, owner, group)
    got = draft.stat()
    return (got.st_uid, got.st_gid) == (wanted.st_uid, wanted.st_gid)
