"""Writing a thesaurus into the tags, aliases and parents. Each step writes only what differs.

The caller holds the lock on tags. Terms are given by their ids, and links by the tags at their ends.
"""

from collections.abc import Collection, Iterable, Mapping, Sequence

from sqlalchemy import Connection

from tagrel_index.formats.thesauri.terms import Term
from tagrel_index.store.database.connection import run, value

_PAIRS = """
    pairs as materialized (
        select tag, other, tagrel.normalize_tag(tag) as name, tagrel.normalize_tag(other) as other_name
        from unnest(cast(:tags as text[]), cast(:others as text[])) given (tag, other))
"""


def _run_on_pairs(db: Connection, sql: str, pairs: Collection[tuple[str, str]], **parameters: object) -> None:
    run(db, f"with {_PAIRS} {sql}", tags=[a for a, _ in pairs], others=[b for _, b in pairs], **parameters)


def make_plain(db: Connection, term_ids: Collection[str]) -> None:
    sql = """
        with plain as (update tagrel.tags set term_id = null, label = null where term_id = any (:ids) returning id)
        delete from tagrel.term_labels where tag_id in (table plain)
    """
    run(db, sql, ids=list(term_ids))


def rename(db: Connection, tags: Mapping[str, str]) -> dict[str, str]:
    """Returns each term's tag from before."""
    if not tags:
        return {}
    sql = """
        select tagrel._rename_tags(array_agg(id order by place), cast(:tags as text[]))
        from unnest(cast(:ids as text[])) with ordinality given (term_id, place) join tagrel.tags using (term_id)
    """
    return dict(zip(tags, value(db, sql, ids=list(tags), tags=list(tags.values())), strict=True))


def write_terms(db: Connection, tags: Mapping[str, str], labels: Mapping[str, str]) -> None:
    """A new term takes over the plain tag of its name, with all that is known of it."""
    given = """
        given as (
            select *, tagrel.normalize_tag(tag) as name
            from unnest(cast(:ids as text[]), cast(:tags as text[]), cast(:labels as text[]))
                given (term_id, tag, label))
    """
    arrays = {"ids": list(tags), "tags": list(tags.values()), "labels": [labels[term_id] for term_id in tags]}
    # Two terms that an admin has merged stay merged.
    sql = f"""
        with {given} select tagrel.alias_tag(t.spelling, null)
        from given join tagrel._tags t using (name) where stands_for is not null and t.term_id is null
    """
    run(db, sql, **arrays)
    sql = f"""
        with {given}, changed as (
            select g.* from given g left join tagrel.tags t using (name)
            where (t.term_id, t.spelling, t.label) is distinct from (g.term_id, g.tag, g.label)
        ), written as (
            insert into tagrel.tags (name, spelling, term_id, label) select name, tag, term_id, label from changed
            on conflict (name) do update
            set spelling = excluded.spelling, term_id = excluded.term_id, label = excluded.label
        ), sought_again as (
            update tagrel.tag_surveys set sought_in_logs = false
            where tag_id in (select id from changed join tagrel.tags using (name)))
        select tagrel._note_tags(array(select name from changed join tagrel.tags using (name)))
    """
    run(db, sql, **arrays)


def write_labels(db: Connection, terms: Iterable[Term]) -> None:
    # A label that is given as preferred and as a variant is preferred, and so is sorted last.
    labels = {(term.id, text, language): yes for term in terms for text, language, yes in sorted(term.labels)}
    sql = """
        with given as materialized (
            select t.id as tag_id, g.label, language, preferred
            from unnest(cast(:ids as text[]), cast(:texts as text[]), cast(:languages as text[]),
                cast(:preferred as boolean[])) g (term_id, label, language, preferred)
            join tagrel.tags t using (term_id)
        ), gone as (
            delete from tagrel.term_labels l where not exists (
                select from given g where (g.tag_id, g.label, g.language) = (l.tag_id, l.label, l.language)))
        insert into tagrel.term_labels (tag_id, label, language, preferred)
        table given except select tag_id, label, language, preferred from tagrel.term_labels
        on conflict (tag_id, label, language) do update set preferred = excluded.preferred
    """
    ids, texts, languages = map(list, zip(*labels, strict=True))
    run(db, sql, ids=ids, texts=texts, languages=languages, preferred=list(labels.values()))


def write_variants(db: Connection, variants: Mapping[str, str]) -> None:
    """Make each variant an alias of its tag. A word that an admin has blocked or made an alias is left as it is."""
    dropped = """
        select tagrel.alias_tag(name, null) from (
            select name, target from tagrel.aliases where from_thesaurus except select name, other_name from pairs) gone
    """
    _run_on_pairs(db, dropped, variants.items())
    merged = """
        select tagrel.alias_tag(tag, other) from pairs join tagrel._tags t using (name)
        where not hidden and tagrel._name(other) <> name
    """
    # Which of the aliases are the thesaurus's own is noted afterwards, and they are those that were none before.
    admins = value(db, "select array(select name from tagrel.aliases where not from_thesaurus)")
    _run_on_pairs(db, merged, variants.items())
    add_words_as_aliases(db, variants)
    own = """
        update tagrel.aliases a set from_thesaurus = true from pairs p
        where a.name = p.name and not from_thesaurus and a.name not in (select unnest(cast(:admins as text[])))
    """
    _run_on_pairs(db, own, variants.items(), admins=admins)


def add_words_as_aliases(db: Connection, tags: Mapping[str, str]) -> None:
    """For the words that are no tags yet. They have no evidence to move, so all are added in one statement."""
    sql = """
        , new as (
            insert into tagrel.tags (name, spelling) select name, tag from pairs
            where name not in (select name from tagrel.tags) on conflict do nothing returning name)
        insert into tagrel.aliases (name, target, meaning)
        select name, other_name, tagrel._name(other) from new join pairs using (name)
    """
    _run_on_pairs(db, sql, tags.items())


def write_links(db: Connection, links: Sequence[tuple[str, str]]) -> None:
    """Each link is a tag and a broader one."""
    sql = """
        , gone as (
            delete from tagrel.implications i where from_thesaurus and not exists (
                select from pairs p where (p.name, p.other_name) = (i.tag, i.parent)))
        insert into tagrel.implications (tag, parent, from_thesaurus)
        select name, other_name, true from pairs p
        where not exists (select from tagrel.implications i where (i.tag, i.parent) = (p.name, p.other_name))
    """
    _run_on_pairs(db, sql, links)
    run(db, "analyze tagrel.tags, tagrel.aliases, tagrel.implications, tagrel.term_labels")
