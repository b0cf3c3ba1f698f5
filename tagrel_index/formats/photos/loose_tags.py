"""Tags in the files that downloaders, dataset tools and Google Takeout leave beside an image."""

import json
import logging
import re
from pathlib import Path

from tagrel_index.formats.text import decoded
from tagrel_index.formats.xmp.keyword_lists import split

log = logging.getLogger(__name__)

_MAX_BYTES = 1 << 20
_MOST_WORDS = 5  # a tag has no more; a longer run of words is prose
_BOX = re.compile(r"\s*\d+(\s+-?[\d.]+(e-?\d+)?){4,}\s*")  # a line of an object detector's labels
_SENTENCE_END = re.compile(r" \w{3,}[.!?]$")


def text_tags(path: Path, encoding: str | None, separator: str | None) -> list[str]:
    """Tags one to a line, or between commas or semicolons. A file that holds prose or numbers gives none."""
    lines = decoded(_content(path), encoding, path.parent).splitlines()
    lines = [line.strip("\ufeff \t") for line in lines if line.strip() and not _BOX.fullmatch(line)]
    if separator:
        return [tag for line in lines for tag in split(line, separator)]
    if len(lines) == 1 and "_" in lines[0] and not re.search("[,;\t]", lines[0]):
        return lines[0].split()  # image boards put spaces between tags, and underscores inside them
    tags = [tag for line in lines for tag in split(line if len(lines) > 1 else line.replace(", ", ","), None)]
    words_in_prose = sum(len(tag.split()) for tag in tags if _is_prose(tag))
    return [] if words_in_prose > len(tags) else [tag for tag in tags if not _is_prose(tag)]


def takeout_document(path: Path) -> dict[str, object]:
    try:
        document = json.loads(_content(path) or b"{}")
    except (ValueError, RecursionError) as error:
        log.warning("%s: passing over it, since it is not JSON: %s", path, error)
        return {}
    return document if isinstance(document, dict) else {}


def takeout_tags(document: dict[str, object]) -> list[str]:
    """The names of the people in the photo, and its tags."""
    lists = [document.get(key) for key in ("people", "tags")]
    entries = [entry for entries in lists if isinstance(entries, list) for entry in entries]
    names = [entry.get("name") if isinstance(entry, dict) else entry for entry in entries]
    return [name for name in names if isinstance(name, str)]


def _is_prose(text: str) -> bool:
    return len(text.split()) > _MOST_WORDS or bool(_SENTENCE_END.search(text))


def _content(path: Path) -> bytes:
    try:
        if path.stat().st_size <= _MAX_BYTES:
            return path.read_bytes()
        log.warning("%s: passing over it, since it has more than %s bytes", path, f"{_MAX_BYTES:,}")
    except OSError as error:
        log.warning("%s: cannot read it: %s", path, error.strerror)
    return b""
