"""Importing a catalogue for `index` and `import catalogue`, and saying what came of it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from tagrel_index.cli.output import counted

if TYPE_CHECKING:
    from sqlalchemy import Connection

    from tagrel_index.formats.catalogue.columns import Column
    from tagrel_index.formats.catalogue.reading import Layout
    from tagrel_index.formats.options import ReadOptions
    from tagrel_index.pipeline.importing.catalogue import CatalogueReport

SHOWN_WORDS = 3


def load_catalogue(db: Connection, path: str, read: ReadOptions, folder: str | None, yes: bool) -> str:
    from tagrel_index.pipeline.importing.catalogue import import_catalogue
    from tagrel_index.pipeline.importing.rows import folder_of

    report = import_catalogue(db, path, read, folder, folder_of(path), yes)
    columns = report.layout.columns
    width = max(len(column.name) for column in columns)
    remarks = ["The catalogue's columns, which are remembered (--column FIELD=HEADER changes one):"]
    remarks += [f"  {column.name:{width}}  {role_in_words(column, report.layout)}" for column in columns]
    remarks.append(f"Items: {counted(report.items)}. On their {report.images:,} images: {counted(report.given)}.")
    if report.on_several_rows:
        remarks.append(f"Ids that stand on several rows, which count as one item: {report.on_several_rows:,}.")
    if waiting := report.waiting:
        remarks.append(
            f"Images that the sheet names and that are not indexed: {waiting.total:,}, such as {waiting.name!r} of "
            f"{waiting.item}. They get their titles and terms when their folder is, "
            "or when the sheet is imported again."
        )
    return "\n".join(remarks + _term_remarks(report))


def role_in_words(column: Column, layout: Layout) -> str:
    mark = layout.list_separator
    between = "one to a cell" if mark in ("", "none") else f"with {mark!r} between them"
    names_images = not any(other.role == "image" for other in layout.columns)
    return {
        "id": "id" + ", which is also the name of its image" * names_images,
        "image": "image",
        "title": "title",
        "terms": f"terms, {between}",
        "term_ids": f"term_ids, {between}",
        None: "kept as it is",
    }[column.role]


def _term_remarks(report: CatalogueReport) -> list[str]:
    _, unknown_ids, unknown_labels, ambiguous, at_odds = report.resolved
    remarks = []
    if unknown_ids and not report.has_thesaurus:
        remarks.append("The term ids will count once `tagrel import thesaurus` has said what they mean.")
    elif unknown_ids:
        remarks.append(f"Ids that the thesaurus lacks: {_some(unknown_ids)}.")
    if unknown_labels:
        remarks.append(f"Terms that the thesaurus lacks, and that are plain tags: {_some(unknown_labels)}.")
    if ambiguous:
        label = min(ambiguous)
        remarks.append(
            f"Labels that several terms share, and that are plain tags until you give their ids: {len(ambiguous):,}. "
            f"{label!r} may be {' or '.join(map(repr, ambiguous[label]))}."
        )
    if at_odds:
        remarks.append(
            f"Items whose labels and ids do not agree: {_some(at_odds)}. "
            "The ids count, and so do those of the labels that the thesaurus has."
        )
    return remarks


def _some(words: Sequence[str]) -> str:
    return f"{len(words):,}, such as {', '.join(map(repr, words[:SHOWN_WORDS]))}"
