"""Importing a catalogue, and keeping it in step with the images and the thesaurus that arrive after it."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from sqlalchemy import Connection

from tagrel_index.errors import InputError
from tagrel_index.formats.catalogue.reading import Item, Layout, read_catalogue
from tagrel_index.formats.file_names import printable
from tagrel_index.formats.options import ReadOptions
from tagrel_index.formats.tables.cells import ungrouped
from tagrel_index.store.catalogue import giving, sheets
from tagrel_index.store.database.connection import lock
from tagrel_index.store.vocabulary import keyword_steps, terms

FEW_REMOVED = 20
"""A sheet may always lack this many of the last one's items. Beyond that, lacking most of them takes a yes."""
SHOWN_AMBIGUOUS = 20


class Resolved(NamedTuple):
    tags: dict[str, list[str]]
    """Each item's."""
    unknown_ids: list[str]
    unknown_labels: list[str]
    """Those that the thesaurus lacks, if there is one. They are plain tags."""
    ambiguous: dict[str, list[str]]
    """The labels that several terms share, with those terms. They are plain tags too."""
    at_odds: list[str]
    """The items that have an id for each label, and a label that is of none of those ids."""


@dataclass(frozen=True)
class CatalogueReport:
    layout: Layout
    items: Counter[str]  # new, changed, unchanged and removed
    on_several_rows: int
    given: Counter[str]  # the terms and titles that were added to images, and removed
    images: int
    waiting: giving.Waiting | None
    has_thesaurus: bool
    resolved: Resolved


def import_catalogue(
    db: Connection, path: str, options: ReadOptions, folder: str | None, beside: Path | None, yes: bool = False
) -> CatalogueReport:
    """A name that fits an image of `folder` and one elsewhere means the first. `beside` is the sheet's own folder."""
    lock(db, "import")
    sheet, before = read_catalogue(path, options, sheets.layout(db)), sheets.digests(db)
    items = {item: own for item, own in sheet.items.items() if item not in sheet.skipped}
    counts = Counter(
        "new" if item not in before else "unchanged" if before[item] == own.digest else "changed"
        for item, own in items.items()
    )
    counts["removed"] = len(before.keys() - items.keys() - sheet.skipped)
    if counts["removed"] > max(FEW_REMOVED, len(before) / 2) and not yes:
        raise InputError(
            f"{sheet.name} lacks {counts['removed']:,} of the catalogue's {len(before):,} items, which would lose "
            "their titles and terms. Each sheet takes the place of the last. If that is meant, add --yes"
        )
    resolved = _resolve(db, items)
    lock(db, "catalogue")
    sheets.replace(db, sheet, resolved.tags, printable(str(beside)) if beside else None)
    giving.link(db, folder, beside, again=True)
    for item, name, candidates in giving.ambiguous(db, SHOWN_AMBIGUOUS):
        cause = f"{name!r} fits several images ({', '.join(candidates)}); give more of its path, or --name its folder"
        options.refuse(items.get(item, Item(sheet.name)).where, cause)
    keyword_steps.add(db, dict.fromkeys(sheet.hierarchy))
    rows_of = Counter(item for item, _ in sheet.rows if item)
    return CatalogueReport(
        sheet.layout,
        counts,
        on_several_rows=sum(count > 1 for count in rows_of.values()),
        given=giving.give(db),
        images=giving.linked_images(db),
        waiting=giving.waiting(db),
        has_thesaurus=terms.exist(db),
        resolved=resolved,
    )


def follow_images(db: Connection, folder: str | None) -> int:
    """Give images that have just arrived what the catalogue says of them. Returns how many of its names they are."""
    if not giving.waiting(db):
        return 0
    beside = sheets.folder(db)
    if linked := giving.link(db, folder, Path(beside) if beside else None, again=False):
        giving.give(db)
    return linked


def follow_thesaurus(db: Connection) -> None:
    """Look up the catalogue's ids again. A label is left as it was understood, since the sheet is older than it."""
    items = sheets.items_with_terms(db)
    known = terms.tags_of_ids(db, {label for own in items.values() for label in own.labels})
    if by_id := {item: own for item, own in items.items() if own.term_ids or known.keys() & own.labels}:
        sheets.set_tags(db, _resolve(db, by_id, sheets.tags(db)).tags)
        giving.give(db)


def _resolve(db: Connection, items: Mapping[str, Item], before: Mapping[str, list[str]] | None = None) -> Resolved:
    """An id says which term is meant. A label counts where no id stands for it, and may be an id itself.

    `before` has each item's tags so far, if it is the thesaurus that has changed and not the sheet.
    """
    labels = {label for own in items.values() for label in own.labels}
    ids = {term_id for own in items.values() for term_id in own.term_ids}
    # An id such as 12,345 is one number if the thesaurus has that, and else a list if it has all the parts.
    parts = {term_id: term_id.split(",") for term_id in ids if ungrouped(term_id) != term_id}
    of_id = terms.tags_of_ids(db, ids.union(labels, *parts.values()))
    lists = {whole: own for whole, own in parts.items() if whole not in of_id and of_id.keys() >= set(own)}
    # Without a thesaurus a label is written as it stands, and goes on following the aliases.
    of_label = terms.tags_of_labels(db, labels) if terms.exist(db) else {}
    in_thesaurus = terms.with_ids(db, {tag for tags in of_label.values() for tag in tags})
    with_label = terms.with_labels(db, labels)
    resolved = Resolved({}, sorted(ids - of_id.keys() - lists.keys()), [], {}, [])
    unknown = set()
    for item, own in items.items():
        own_ids = [part for term_id in own.term_ids for part in lists.get(term_id, [term_id])]
        tags = [of_id[term_id] for term_id in own_ids if term_id in of_id]
        of_ids, has_all_ids = set(tags), len(tags) == len(own_ids) == len(own.labels)
        for label in own.labels:
            meant = [tag for tag in of_label.get(label, ()) if tag in in_thesaurus]
            if not meant and label in of_id:
                meant = [of_id[label]]
            if not of_ids.isdisjoint([*meant, *with_label.get(label, ())]):
                continue
            if has_all_ids:
                resolved.at_odds.append(item)
                # A label that the thesaurus lacks is taken for another wording of its id. So is one that has passed to
                # another term since the sheet was imported.
                if not meant or (before is not None and {label, *meant}.isdisjoint(before[item])):
                    continue
            tags.append(meant[0] if len(meant) == 1 else label)
            if len(meant) > 1:
                resolved.ambiguous[label] = sorted(meant)
            elif of_label and not meant:
                unknown.add(label)
        resolved.tags[item] = list(dict.fromkeys(tags))
    return resolved._replace(unknown_labels=sorted(unknown), at_odds=sorted(set(resolved.at_odds)))
