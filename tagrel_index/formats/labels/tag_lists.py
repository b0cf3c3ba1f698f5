"""An admin's list of tags."""

import re
from pathlib import Path

from tagrel_index.errors import InputError
from tagrel_index.formats.options import ReadOptions
from tagrel_index.formats.tables import cells
from tagrel_index.formats.tables.delimited import delimited_tables
from tagrel_index.formats.tables.headers import NAMES, folded
from tagrel_index.formats.text import as_text, lines_of, open_source
from tagrel_index.limits import MAX_QUERY_CHARACTERS

_DESCRIPTIONS = ("description", "definition", "prompt", "phrase", "text")


def read_tag_list(path: Path | str, encoding: str | None = None) -> list[tuple[str, str | None]]:
    """One tag a line, each with an optional description after a tab, comma or semicolon.

    A header, empty lines, code fences and `# comments` are passed over, and a tag that comes twice counts once.
    """
    options = ReadOptions(encoding=encoding)
    with open_source(str(path)) as source:
        lines = ("\n" if re.match(r"#\s", line) else line for line in lines_of(as_text(source, encoding), source.name))
        readings = delimited_tables(source.name, lines, options)
        table = max(readings, key=lambda table: sum(len(row) > 1 for _, row in table.sample))
        start, at_tag, at_description = 0, 0, slice(1, None)
        filled = [(number, row) for number, row in table.sample if any(row)]
        for number, row in filled[:10]:
            names = [folded(cell) for cell in row]
            described = [index for index, name in enumerate(names) if name in _DESCRIPTIONS]
            tags = [index for index, name in enumerate(names) if name in NAMES["tag"][:8] or name == "name"]
            if tags and (described or number == filled[0][0]):
                start, at_tag = number, tags[0]
                at_description = slice(described[0], described[0] + 1) if described else slice(0)
                break
        found: dict[str, tuple[str, str | None]] = {}
        for number, row in table.rows:
            try:
                if number > start and at_tag < len(row) and (tag := cells.tag(row[at_tag])):
                    description = f"{table.separator} ".join(filter(None, row[at_description]))
                    description = " ".join(cells.text(description, "description", MAX_QUERY_CHARACTERS).split())
                    found.setdefault(tag.casefold(), (tag, description or None))
            except ValueError as error:
                raise InputError(f"{source.name}, row {number}: {error}") from None
    if not found:
        raise InputError(f"{source.name}: the file lists no tags")
    return list(found.values())
