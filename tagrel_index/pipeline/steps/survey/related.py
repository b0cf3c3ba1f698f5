"""The survey's part that works out which tags form fields, and which imply which."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from sqlalchemy import Connection

from tagrel_index.arrays import Floats, Ints
from tagrel_index.evidence.fields import SUBJECT, find_fields
from tagrel_index.pipeline.caches.collections import evidence_matrices, positions
from tagrel_index.pipeline.caches.groups import first_copies
from tagrel_index.scoring.families import Families
from tagrel_index.store.database import stored_settings
from tagrel_index.store.inputs import vectors
from tagrel_index.store.inputs.feature_sets import StoredSet
from tagrel_index.store.models import tagging
from tagrel_index.store.results import feed
from tagrel_index.store.review import judgments
from tagrel_index.store.vocabulary import evidence, fields, relations, tag_surveys, terms, unsurveyed_images
from tagrel_index.store.vocabulary.fields import Declared
from tagrel_index.store.vocabulary.relations import Implication, Relation
from tagrel_index.store.vocabulary.tag_surveys import Totals

RECOGNISED_FROM = 5000
"""Fields are recognised from a uniform sample of this many images."""


def relate(db: Connection, stored: StoredSet | None) -> None:
    """Bring tagrel.relations up to date with what admins declared, and with the tags as they are used now."""
    tags = tag_surveys.totals(db)
    old = relations.read(db)
    declared = fields.declared(db)
    listed = _fields(db, stored, tags, declared, standing={row.field for row in old.values() if row.field})
    by_admin = {field.spelling for field in declared}
    new = _relations(tags, listed, _parents(tags, relations.implications(db)), by_admin)
    relations.replace(db, old, new)
    moved = {name for name in old.keys() | new.keys() if _place(old.get(name)) != _place(new.get(name))}
    if moved:
        # A judgment on one tag also bears on its relatives, so the judged images of these tags must be surveyed again.
        unsurveyed_images.mark_and_survey(db, judgments.images_with_any(db, moved))
        feed.note_tags(db, moved)
    if _values(old) != _values(new):
        tagging.forget(db)


def _place(relation: Relation | None) -> object:
    return relation and (relation.field, relation.declared, relation.ancestors, relation.descendants)


def _values(related: Mapping[str, Relation]) -> set[str]:
    return {name for name, relation in related.items() if relation.field}


def _fields(
    db: Connection, stored: StoredSet | None, tags: Sequence[Totals], declared: Sequence[Declared], standing: set[str]
) -> dict[str, list[int]]:
    """Each field's values, as places in `tags`.

    A tag belongs to the first field that claims it: one declared with a list of values, then one declared by the
    spelling field:value, then one that was recognised.
    """
    free = dict(enumerate(tags))
    found: dict[str, list[int]] = {}

    def take(field: str, places: list[int]) -> None:
        found[field] = places
        for place in places:
            del free[place]

    def spelled(field_name: str) -> list[int]:
        return [place for place, tag in free.items() if _prefix(tag.name) == field_name]

    for field in (field for field in declared if not field.refused):
        members = set(field.members or ())
        take(field.spelling, [p for p, tag in free.items() if tag.name in members] if members else spelled(field.name))
    # The sample says whether tags form a field. Values too rare to be in the sample belong to it all the same.
    for name in sorted(_recognised(db, stored, list(free.values()), standing) - {field.name for field in declared}):
        if places := spelled(name):
            # In a thesaurus, labels such as `individuals: male` are prose, and one work may have several of them.
            if terms.with_ids(db, [tags[place].spelling for place in places if ": " in tags[place].spelling]):
                continue
            take(_prefix(max((tags[place] for place in places), key=lambda tag: tag.examples).spelling) or name, places)
        elif name == SUBJECT:
            # Nothing shows that a rare keyword is one of the alternatives, and as one it would hide the others.
            enough = stored_settings.read(db).min_examples
            take(SUBJECT, [place for place, tag in free.items() if tag.owner_tags >= enough])
    return found


def _prefix(tag: str) -> str | None:
    field, _, value = tag.partition(":")
    return field.strip() if value.strip() else None


def _recognised(db: Connection, stored: StoredSet | None, tags: Sequence[Totals], standing: set[str]) -> set[str]:
    if stored is None or not tags:
        return set()
    sample, revisions = vectors.shuffled(db, stored.id, RECOGNISED_FROM)
    sample = sample[np.unique(first_copies(db, sample, revisions))]
    written = evidence_matrices(evidence.of_images(db, sample), sample, [tag.id for tag in tags]).get("owner")
    if written is None:
        return set()

    def pictures(rows: Ints) -> Floats:
        ids, found = vectors.read(db, stored, sample[rows])
        matrix = np.zeros((len(rows), found.shape[1]), dtype=np.float32)  # an image may have been deleted just now
        matrix[positions(sample[rows], ids)] = found
        return matrix

    return set(find_fields(written, [tag.name for tag in tags], pictures=pictures, standing=standing))


def _parents(tags: Sequence[Totals], implications: Sequence[Implication]) -> dict[int, list[int]]:
    """Each tag's parents, as places in `tags`. A blocked tag is passed over: its children get its parents."""
    above: defaultdict[str, set[str]] = defaultdict(set)
    for tag, parent in implications:
        # An alias can close a cycle that `imply` would have refused. The later implication is then ignored.
        if tag != parent and tag not in reached(above, parent):
            above[tag].add(parent)
    places = {tag.name: place for place, tag in enumerate(tags)}
    parents = {
        places[name]: sorted(places[other] for other in reached(above, name) if other in places)
        for name in above.keys() & places.keys()
    }
    return {child: own for child, own in parents.items() if own}


def reached(above: Mapping[str, set[str]], start: str) -> set[str]:
    """Every tag above `start`, given each tag's parents."""
    found: set[str] = set()
    waiting = [start]
    while waiting:
        new = above.get(waiting.pop(), set()) - found
        found |= new
        waiting += new
    return found


def _relations(
    tags: Sequence[Totals], listed: Mapping[str, list[int]], parents: Mapping[int, list[int]], by_admin: set[str]
) -> dict[str, Relation]:
    families = Families(len(tags), listed, parents)
    first_of_family = _first_of_family(len(tags), families)
    judged_in = {
        field: sum(tags[value].judgment_changes for value in values) for field, values in families.values.items()
    }

    def names(places: Iterable[int]) -> list[str]:
        return sorted(tags[place].name for place in places)

    related = {}
    for place in families.field_of.keys() | families.ancestors.keys():
        tag, field = tags[place], families.field_of.get(place)
        ancestors, descendants = families.ancestors.get(place, set()), families.descendants.get(place, set())
        values = sorted(other for other in (place, *ancestors) if other in families.field_of)  # and so by name
        rivals_judged = judged_in[field] - tag.judgment_changes if field else 0
        related[tag.name] = Relation(
            tag.name,
            field,
            tags[first_of_family[place]].name,
            names(ancestors),
            names(descendants),
            [tags[value].name for value in values],
            [families.field_of[value] for value in values],
            declared=field in by_admin,
            inherited_examples=sum(tags[other].examples for other in descendants),
            inherited_changes=sum(tags[other].evidence_changes for other in sorted(descendants)),
            related_judgment_changes=rivals_judged + sum(tags[o].judgment_changes for o in ancestors | descendants),
        )
    return related


def _first_of_family(count: int, families: Families) -> list[int]:
    """For each tag, the first of all those that fields and the hierarchy connect it to."""
    links = [(value, values[0]) for values in families.values.values() for value in values]
    links += [(tag, ancestor) for tag, ancestors in families.ancestors.items() for ancestor in ancestors]
    if not links:
        return list(range(count))
    graph = sparse.coo_array((np.ones(len(links)), tuple(np.array(links).T)), shape=(count, count))
    _, family = connected_components(graph, directed=False)
    firsts: list[int] = np.unique(family, return_index=True)[1][family].tolist()
    return firsts
