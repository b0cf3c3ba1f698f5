"""The files of the field's data sets: Clickture, ImageCLEF WebUPV, and the tag and concept files of Li et al."""

from collections.abc import Iterator
from itertools import zip_longest
from pathlib import Path

from tagrel_index.errors import InputError
from tagrel_index.formats.file_names import printable
from tagrel_index.formats.kinds import Record
from tagrel_index.formats.options import ReadOptions
from tagrel_index.formats.tables import cells
from tagrel_index.formats.text import open_lines
from tagrel_index.limits import MAX_TAGS_PER_IMAGE

_ENGINES = {"g": "google", "b": "bing", "y": "yahoo"}


def clickture(name: str, lines: Iterator[str], options: ReadOptions) -> Iterator[Record]:
    """`key TAB query TAB clicks`. A quote is part of its query."""
    for where, line in _filled(name, lines):
        try:
            parts = line.rstrip().split("\t")
            if len(parts) != 3:
                raise ValueError(f"expected key, query and clicks with tabs between, not {cells.shown(line)}")
            values = cells.query(parts[1]), cells.whole_number(parts[2], "click count", 0, options.decimal)
            if values[0]:
                yield Record(where, cells.image(parts[0]), values)
        except ValueError as error:
            options.refuse(where, error)


def webupv(name: str, lines: Iterator[str], options: ReadOptions) -> Iterator[Record]:
    """`word rank engine`, repeated, about the image on the same line of the id list."""
    if options.ids is None:
        raise InputError(f"{name}: a WebUPV file names no images; give its list of ids with --ids FILE")
    with open_lines(str(options.ids), options.encoding) as ids:
        for number, (line, key) in enumerate(zip_longest(lines, ids), 1):
            where, words = f"{name}, line {number}", (line or "").split()
            if not words and not (key or "").strip():
                continue
            # Any line may be paired with the wrong image, so --skip-bad-rows does not apply.
            if line is None or key is None:
                shorter = name if line is None else options.ids
                raise InputError(f"{where}: {shorter} has ended, but it must match the other file line for line")
            try:
                if len(words) % 3:
                    raise ValueError(f"expected `word rank engine`, repeated, but there are {len(words)} words")
                image, engines = cells.image(key), map(cells.engine, words[2::3])
                yield from [
                    Record(where, image, (cells.query(word), cells.whole_number(rank, "rank", 1), _ENGINES.get(e, e)))
                    for word, rank, e in zip(words[::3], words[1::3], engines, strict=True)
                ]
            except ValueError as error:
                options.refuse(where, error)


def lemmtags(name: str, lines: Iterator[str], options: ReadOptions) -> Iterator[Record]:
    """`id TAB user TAB tags`, with spaces between the tags."""
    for where, line in _filled(name, lines):
        try:
            if "\t" not in line:
                raise ValueError(f"expected id, user and tags with tabs between, not {cells.shown(line)}")
            key, user, *rest = (part[1:-1] if part[:1] == part[-1:] == '"' else part for part in line.split("\t"))
            image, owner = cells.image(key), cells.owner(user)
            tags = [tag for word in " ".join(rest).split() if (tag := cells.tag(word))]
            if len(tags) > MAX_TAGS_PER_IMAGE:
                raise ValueError(f"the image {cells.shown(image)} has more than {MAX_TAGS_PER_IMAGE:,} tags")
            yield from (Record(where, image, (tag, place), owner) for place, tag in enumerate(tags, 1))
        except ValueError as error:
            options.refuse(where, error)


def concepts(name: str, lines: Iterator[str], options: ReadOptions) -> Iterator[Record]:
    """`id label`, about the concept that the file is named for. A label above 0 is relevant."""
    if name == "standard input":
        raise InputError("a concept file is named for its concept, so it cannot come from standard input")
    concept = Path(name.removesuffix(".gz")).stem
    for where, line in _filled(name, lines):
        try:
            parts = line.strip().rsplit(None, 1)
            if len(parts) != 2:
                raise ValueError(f"expected an id and a label, not {cells.shown(line)}")
            if (relevant := cells.verdict(parts[1])) is not None:
                yield Record(where, cells.image(parts[0]), (cells.tag(concept), relevant))
        except ValueError as error:
            options.refuse(where, error)


def concept_folder(folder: Path, options: ReadOptions) -> Iterator[Record]:
    files = sorted(path for path in folder.glob("[!.]*") if path.name.lower().endswith((".txt", ".txt.gz")))
    if not files:
        raise InputError(f"{folder}: the folder has no CONCEPT.txt files with lines of `id label`")
    for path in files:
        with open_lines(str(path), options.encoding) as lines:
            yield from concepts(printable(str(path)), lines, options)


def _filled(name: str, lines: Iterator[str]) -> Iterator[tuple[str, str]]:
    return ((f"{name}, line {number}", line.rstrip("\r\n")) for number, line in enumerate(lines, 1) if line.strip())
