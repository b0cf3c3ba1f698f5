"""Tags in the files that downloaders, dataset tools, Flickr and Google Takeout leave beside an image."""

import json
import logging
import re
from functools import cache
from pathlib import Path

from tagrel_index.formats.tables.cells import without_entities
from tagrel_index.formats.tables.lists import without_emoticons
from tagrel_index.formats.text import decoded
from tagrel_index.formats.tools.yolo import SHAPE
from tagrel_index.formats.xmp.keyword_lists import at_commas, split, tidied

log = logging.getLogger(__name__)

_MAX_BYTES = 1 << 20
_MOST_WORDS = 5  # a tag has no more; a longer run of words is prose
_SENTENCE_END = re.compile(r" \w{3,}[.!?]$")
_SHORTEST_LIST = 3  # among this many tags, `love live!` is one more, and no sentence
_LONGEST_EMOTICON = 3


def text_tags(path: Path, encoding: str | None, separator: str | None) -> list[str]:
    """Tags one to a line, or between commas or semicolons. A file that holds prose or numbers gives none."""
    lines = decoded(_content(path), encoding, path.parent).splitlines()
    lines = [line.strip("\ufeff \t") for line in lines if line.strip() and not SHAPE.fullmatch(line)]
    if separator:
        return _readable([tag for line in lines for tag in split(line, separator)])
    if len(lines) == 1 and "_" in lines[0] and not re.search("[,;\t]", without_emoticons(lines[0])):
        return _readable(lines[0].split())  # image boards put spaces between tags, and underscores inside them
    tags = _listed(lines)
    prose = [tag for tag in tags if _is_prose(tag, is_in_list=len(tags) >= _SHORTEST_LIST)]
    if sum(len(tag.split()) for tag in prose) > len(tags):
        return []
    if prose:
        _warn_of_prose(path.parent)
    return _readable([tag for tag in tags if tag not in prose])


def _listed(lines: list[str]) -> list[str]:
    """A semicolon separates tags unless it belongs to one, as in `;d`, or in `steins;gate` among plain tags."""
    entries = [without_emoticons(entry) for line in lines for entry in line.split(", ")]
    marked = [entry for entry in entries if ";" in entry]
    at_semicolons = any("; " in entry for entry in marked) or 2 * len(marked) >= len(entries)
    tags = []
    for line in lines:
        line = line if len(lines) > 1 else line.replace(", ", ",")
        if at_semicolons and ";" in without_emoticons(line):
            tags += split(line, None)
        else:
            tags += [tag for part in re.split("[\t\uff1b]", line) for tag in at_commas(part, (), "\t" not in line)]
    return [tag.strip() for tag in tags if tag.strip()]


def _readable(tags: list[str]) -> list[str]:
    """Without the words whose letters were lost to question marks. `?` and `!?` are tags on image boards."""
    kept = {keyword[0] for keyword in tidied([[(tag,) for tag in tags]], "none")}
    emoticons = {
        tag for tag in tags if len(tag) <= _LONGEST_EMOTICON and tag != "???" and not re.search(r"[^\W_]", tag)
    }
    return [tag for tag in tags if tag.strip() in kept or tag in emoticons]


@cache
def _warn_of_prose(folder: Path) -> None:
    log.warning("%s: passing over entries of tag files that read as prose; --list-separator , takes them all", folder)


def takeout_document(path: Path) -> dict[str, object]:
    try:
        document = json.loads(_content(path) or b"{}")
    except (ValueError, RecursionError) as error:
        log.warning("%s: passing over it, since it is not JSON: %s", path, error)
        return {}
    return document if isinstance(document, dict) else {}


def document_tags(document: dict[str, object]) -> list[str]:
    """The names of the people in the photo, and its tags."""
    tags = document.get("tags") or document.get("tag_string")
    if isinstance(tags, str):  # some image boards send it as HTML
        tags = without_entities(tags).split(", " if ", " in tags else None)
    lists = [document.get("people"), *(tags.values() if isinstance(tags, dict) else [tags])]  # some group their tags
    entries = [entry for entries in lists if isinstance(entries, list) for entry in entries]
    names = [entry.get("name") or entry.get("tag") if isinstance(entry, dict) else entry for entry in entries]
    return _readable([name for name in names if isinstance(name, str)])


def document_texts(document: dict[str, object]) -> list[str]:
    """Its description, and the title of a Flickr photo. The title in Google's documents is only the file's name."""
    keys = ("name", "description") if "date_imported" in document else ("description",)
    return [text for key in keys if isinstance(text := document.get(key), str)]


def _is_prose(text: str, is_in_list: bool) -> bool:
    is_sentence = bool(_SENTENCE_END.search(text)) and (text.endswith(".") or not is_in_list)
    return is_sentence or len(text.split()) > _MOST_WORDS


def _content(path: Path) -> bytes:
    try:
        if path.stat().st_size <= _MAX_BYTES:
            return path.read_bytes()
        log.warning("%s: passing over it, since it has more than %s bytes", path, f"{_MAX_BYTES:,}")
    except OSError as error:
        log.warning("%s: cannot read it: %s", path, error.strerror)
    return b""
