"""A thesaurus as a table: a row for each term, or several rows that share its id."""

import json
import logging
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace

from tagrel_index.errors import InputError
from tagrel_index.formats.options import ReadOptions
from tagrel_index.formats.tables import cells
from tagrel_index.formats.tables.layout import Table
from tagrel_index.formats.thesauri.columns import Columns, find_header, language_code
from tagrel_index.formats.thesauri.terms import Label, Term
from tagrel_index.limits import MAX_QUERY_CHARACTERS, MAX_TERMS

log = logging.getLogger(__name__)

_BETWEEN_VALUES = re.compile(r"[|;\n]")
_NO_TERM = ("0", "-1", "-", "null", "none", "nan", "n/a", "\\n")  # how databases write that a term is at the top


def table_terms(tables: Iterable[Sequence[Table]], options: ReadOptions) -> list[Term]:
    """`tables` is what `tables_of` gives."""
    terms: dict[str, Term] = {}
    has_ids = False
    for readings in tables:
        if not (header := find_header(readings, options.columns)):
            raise InputError(
                f"{readings[0].name}: this is neither SKOS nor a table with a header such as id,label,broader. "
                "Name its columns with --column label=HEADER --column id=HEADER --column broader=HEADER"
            )
        table, at, columns = header
        has_ids = columns.id is not None
        if spare := [name for place, name in enumerate(table.sample[at][1]) if name and place not in columns.taken()]:
            log.warning("%s: left out the columns %s; --column can name them", table.name, ", ".join(map(repr, spare)))
        for where, row in header.rows(options):
            try:
                _add_row(terms, row, columns, where)
            except ValueError as error:
                options.refuse(where, error)
            if len(terms) > MAX_TERMS:
                return list(terms.values())  # which is enough for the caller to refuse the file
    if has_ids and cells.are_fractions(terms):
        terms = {cells.whole_id(term_id): replace(term, id=cells.whole_id(term_id)) for term_id, term in terms.items()}
    return _linked(terms, options, has_ids)


def _add_row(terms: dict[str, Term], row: list[str], columns: Columns, where: str) -> None:
    spoken = "" if columns.language is None else language_code(row[columns.language])
    labels = [
        Label(text, column.language or spoken, column.preferred)
        for column in columns.labels
        for value in ([row[column.place]] if column.preferred else _values_in(row[column.place]))
        if (text := cells.tag(value))
    ]
    preferred = [label for label in labels if label.preferred]
    if columns.id is None:
        term_id = preferred[0].text if preferred else ""
    elif not (term_id := cells.ungrouped(cells.text(row[columns.id], "id", MAX_QUERY_CHARACTERS))):
        raise ValueError("the id is missing")
    term = terms.get(term_id) or Term(term_id, where=where)
    if not (preferred or term.labels):
        raise ValueError("the label is missing")
    earlier = {label.language: label.text for label in term.labels if label.preferred}
    for label in preferred:
        if earlier.get(label.language, label.text) != label.text:
            raise ValueError(f"the id {cells.shown(term_id)} is that of {cells.shown(earlier[label.language])} already")
    term.broader += [cells.text(row[place], "broader term", 10 * MAX_QUERY_CHARACTERS) for place in columns.broader]
    term.labels += labels
    terms[term_id] = term


def _values_in(cell: str) -> list[str]:
    """JSON gives a list as its text."""
    if cell.startswith("["):
        with suppress(ValueError):
            return [str(value) for value in json.loads(cell)]
    return _BETWEEN_VALUES.split(cell)


def _linked(terms: dict[str, Term], options: ReadOptions, has_ids: bool) -> list[Term]:
    """Turn each term's cells of broader terms, which hold ids or labels, into ids."""
    labelled: defaultdict[str, set[str]] = defaultdict(set)
    for term in terms.values():
        for label in (label for label in term.labels if label.preferred):
            labelled[label.text.casefold()].add(term.id)
    has_lists = not cells.may_group_digits(cell for term in terms.values() for cell in term.broader)

    def meant(text: str) -> set[str]:
        with_id = {text} & terms.keys() or {cells.whole_id(cells.ungrouped(text))} & terms.keys()
        return with_id or labelled.get(text.casefold(), set())

    def values(cell: str) -> list[str]:
        """A label may hold a separator itself, so a cell is split only if it names no term as it stands.

        Spaces stand only between ids: `red wine` is not `red` and `wine`.
        """
        readings = [[cell], _values_in(cell), cell.split(",")]
        for parts in reversed(readings) if has_lists and cells.ungrouped(cell) != cell else readings:
            if all(meant(part.strip()) for part in parts):
                return parts
        return cell.split() if has_ids and terms.keys() >= set(cell.split()) else _values_in(cell)

    for term in list(terms.values()):
        named, term.broader = [part.strip() for cell in term.broader for part in values(cell)], []
        for text in named:
            if len(others := meant(text) - {term.id}) > 1:
                options.refuse(term.where, f"{len(others)} terms are called {cells.shown(text)}; give its broader id")
            elif meant(text):
                term.broader += others
            elif text and text.lower() not in _NO_TERM:
                term.broader.append(cells.ungrouped(text) if has_ids else text)  # it may have been imported before
                if not has_ids:
                    terms.setdefault(text, Term(text, [Label(text)], where=term.where))
        if not has_ids and len(set(term.broader)) > 1:
            log.warning("%s: %r has several broader terms. If it has several meanings, give ids", term.where, term.id)
    return list(terms.values())
