"""Bringing the vocabulary into line with a thesaurus. A term is known by its id, whatever it is called by now."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from graphlib import CycleError, TopologicalSorter
from typing import NamedTuple

from sqlalchemy import Connection

from tagrel_index.errors import InputError
from tagrel_index.formats.options import ReadOptions
from tagrel_index.formats.tables.cells import shown
from tagrel_index.formats.thesauri.terms import Term
from tagrel_index.pipeline.importing.catalogue import follow_thesaurus
from tagrel_index.pipeline.importing.term_tags import same_name, tags_of_terms
from tagrel_index.store.database import stored_settings
from tagrel_index.store.database.connection import call
from tagrel_index.store.jobs import job_queue
from tagrel_index.store.vocabulary import tag_surveys, term_imports, terms

FEW_RENAMED = 5
"""An update may always rename this many terms. Beyond that it may rename up to half of those that it shares."""


class ThesaurusReport(NamedTuple):
    terms: int
    new: int
    renamed: int
    moved: int
    missing: int
    """Terms that an earlier import brought, and that this file lacks."""
    sharing_a_label: int
    unplaced: list[str]
    """Tags that people wrote, and that may mean any of several terms."""


def import_thesaurus(
    db: Connection, given: Sequence[Term], options: ReadOptions, prune: bool = False, force: bool = False
) -> ThesaurusReport:
    """With `prune`, missing terms become plain tags. `force` allows the update to rename most of the terms."""
    call(db, "_lock", "import")
    call(db, "_lock", "tags")
    language, before = stored_settings.read(db).language, terms.stored(db)
    listed = {term.id: term for term in given}
    missing = before.keys() - listed.keys()
    every = listed if prune else {term_id: before[term_id].term for term_id in missing} | listed
    labels = {term_id: term.label(language) for term_id, term in every.items()}
    broader = _checked_links(every, labels, options)
    tags = tags_of_terms(labels, broader)

    known = listed.keys() & before.keys()
    relabelled = sorted(term_id for term_id in known if same_name(labels[term_id]) != same_name(before[term_id].label))
    if len(relabelled) > max(FEW_RENAMED, len(known) / 2) and not force:
        first = relabelled[0]
        raise InputError(
            f"this would rename {len(relabelled):,} terms, such as {before[first].label!r} to {labels[first]!r}, and "
            "their judgments would follow. If it is another thesaurus, give it ids of its own; if not, use --force"
        )

    if prune:
        term_imports.make_plain(db, missing)
    renamed = {term_id: tag for term_id, tag in tags.items() if term_id in before and tag != before[term_id].tag}
    meanings = _meanings(every)
    variants = _variants(every, meanings, {*labels.values(), *tags.values()})
    former = term_imports.rename(db, renamed)
    term_imports.write_terms(db, tags, labels)
    term_imports.write_labels(db, every.values())
    term_imports.write_variants(db, {variant: tags[term_id] for variant, term_id in variants.items()})
    # Old files and programs go on using a former name. It is not kept if it now stands for other terms too.
    term_imports.add_words_as_aliases(
        db, {old: tags[term_id] for term_id, old in former.items() if meanings.get(same_name(old), set()) <= {term_id}}
    )
    term_imports.write_links(db, [(tags[term_id], tags[above]) for term_id in broader for above in broader[term_id]])
    tag_surveys.split_again(db, language)
    call(db, "_spread_restrictions")
    follow_thesaurus(db)
    job_queue.enqueue(db, "survey")

    uses = Counter(map(same_name, labels.values()))
    return ThesaurusReport(
        terms=len(listed),
        new=len(listed) - len(known),
        renamed=len(renamed),
        moved=sum(set(broader[term_id]) != set(before[term_id].term.broader) for term_id in known),
        missing=len(missing),
        sharing_a_label=sum(count for count in uses.values() if count > 1),
        unplaced=terms.unplaced(db),
    )


def _checked_links(every: Mapping[str, Term], labels: Mapping[str, str], options: ReadOptions) -> dict[str, list[str]]:
    """Each term's broader ids, less those that name no term or close a cycle, which are refused."""
    broader = {}
    for term_id, term in every.items():
        broader[term_id] = [above for above in dict.fromkeys(term.broader) if above in every]
        for above in (above for above in term.broader if above not in every):
            options.refuse(term.where, f"no term has the id or label {shown(above)}, which it gives as broader")
    while True:
        try:
            TopologicalSorter(broader).prepare()
        except CycleError as error:
            cycle: list[str] = error.args[1]  # each is broader than the next
            # The term to blame is one of this file, since those from before had no cycle among themselves.
            place = next(place for place in range(1, len(cycle)) if every[cycle[place]].where)
            chain = " > ".join(shown(labels[term_id]) for term_id in cycle[:10])
            options.refuse(every[cycle[place]].where, f"the term is broader than itself: {chain}")
            broader[cycle[place]].remove(cycle[place - 1])
        else:
            return broader


def _meanings(every: Mapping[str, Term]) -> dict[str, set[str]]:
    """For each name, the ids of the terms that have it as any of their labels."""
    meanings = defaultdict[str, set[str]](set)
    for term in every.values():
        for label in term.labels:
            meanings[same_name(label.text)].add(term.id)
    return dict(meanings)


def _variants(every: Mapping[str, Term], meanings: Mapping[str, set[str]], preferred: set[str]) -> dict[str, str]:
    """The labels that can become aliases, since each means one term and is the name of none, with that term's id."""
    taken = set(map(same_name, preferred))
    variants = {}
    for term in every.values():
        for label in term.labels:
            if (name := same_name(label.text)) not in taken and len(meanings[name]) == 1:
                variants[label.text] = term.id
                taken.add(name)
    return variants
