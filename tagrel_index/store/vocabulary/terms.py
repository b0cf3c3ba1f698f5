"""tagrel.terms: the thesaurus, and which term an id or a label means."""

from collections.abc import Collection
from typing import Any, NamedTuple

from sqlalchemy import Connection

from tagrel_index.formats.tables.cells import ungrouped, whole_id
from tagrel_index.formats.thesauri.terms import Label, Term
from tagrel_index.store.database.connection import call, column, pairs, rows, run, value


class TermRow(NamedTuple):
    term_id: str | None
    tag: str
    label: str
    broader: list[str]
    broader_ids: list[str | None]
    variants: list[str]
    restriction: str | None


class Stored(NamedTuple):
    tag: str
    label: str
    term: Term
    """As its thesaurus gave it."""


def exist(db: Connection) -> bool:
    """Whether a thesaurus has been imported."""
    return bool(value(db, "select exists (select from tagrel.tags where term_id is not null)"))


def listed(db: Connection, under: str | None = None, limit: int | None = None, offset: int = 0) -> list[TermRow]:
    """All of them, or a tag and every one below it."""
    sql = """
        select * from tagrel.terms
        where :under is null or tag in (
            select spelling from tagrel.tags where name in (select tagrel._branch(array[tagrel._name(:under)])))
        order by tag limit :limit offset :offset
    """
    return rows(db, TermRow, sql, under=under, limit=limit, offset=offset)


def stored(db: Connection) -> dict[str, Stored]:
    """The terms that imports have brought, by id, without what admins have added to them."""
    sql = """
        select term_id, spelling, label, (
            select jsonb_agg(jsonb_build_array(l.label, language, preferred) order by l.label, language)
            from tagrel.term_labels l where tag_id = t.id) as labels, array(
            select above.term_id from tagrel.implications i join tagrel.tags above on above.name = i.parent
            where i.tag = t.name and from_thesaurus) as broader
        from tagrel.tags t where term_id is not null
    """
    return {
        row["term_id"]: Stored(
            row["spelling"], row["label"], Term(row["term_id"], [Label(*own) for own in row["labels"]], row["broader"])
        )
        for row in rows(db, dict[str, Any], sql)
    }


def for_export(db: Connection) -> list[Term]:
    """The whole vocabulary, with admins' own aliases and parents. A plain tag's name serves as its id."""
    given, every = stored(db), listed(db)
    ids = {row.tag: row.term_id or (f"tag:{row.tag}" if row.tag in given else row.tag) for row in every}
    terms = []
    for row in every:
        labels = given[row.term_id].term.labels if row.term_id else [Label(row.label)]
        added = set(row.variants).difference(label.text for label in labels)
        labels = labels + [Label(text, preferred=False) for text in sorted(added)]
        terms.append(Term(ids[row.tag], labels, [ids[above] for above in row.broader if above in ids]))
    return terms


def tags_of_ids(db: Connection, ids: Collection[str]) -> dict[str, str]:
    """The tag of each id that is known. The end of an address will do for it, if no other address ends like that.

    `78.0` means `78`, unless it is an id itself, and `1,200` means `1200`.
    """
    sql = """
        with known as (select term_id, tagrel.spelling(name) as tag from tagrel.tags where term_id is not null),
        ends as (
            select substring(term_id from '[^/#]+$') as term_id, min(tag) as tag from known
            where term_id ~ '^\\w+://' group by 1 having count(*) = 1)
        select term_id, coalesce(known.tag, ends.tag) from unnest(cast(:ids as text[])) term_id
        left join known using (term_id) left join ends using (term_id) where coalesce(known.tag, ends.tag) is not null
    """
    plain = {term_id: whole_id(ungrouped(term_id)) for term_id in ids}
    found: dict[str, str] = pairs(db, sql, ids=list({*ids, *plain.values()}))
    return {term_id: tag for term_id in ids if (tag := found.get(term_id) or found.get(plain[term_id]))}


def tags_of_labels(db: Connection, labels: Collection[str]) -> dict[str, list[str]]:
    """For each label, the one tag that it means, or the several terms that share it, or none if it is a new word."""
    sql = """
        select word, case
            when own.term_id is not null or own.stands_for is not null then array[tagrel.spelling(word)]
            else coalesce(sharing.tags, array_remove(array[own.spelling], null)) end
        from unnest(cast(:labels as text[])) word
        left join tagrel._tags own on own.name = tagrel.normalize_tag(word)
        cross join lateral (
            select array_agg(distinct tagrel.spelling(t.name)) as tags
            from tagrel.term_labels l join tagrel.tags t on t.id = l.tag_id where l.name = tagrel.normalize_tag(word)
        ) sharing
    """
    return pairs(db, sql, labels=list(labels))


def with_labels(db: Connection, labels: Collection[str]) -> dict[str, list[str]]:
    """For each label, the tags of all the terms that have it, though one of them may have it as its tag too."""
    sql = """
        select word, array_agg(distinct tagrel.spelling(t.name)) from unnest(cast(:labels as text[])) word
        join tagrel.term_labels l on l.name = tagrel.normalize_tag(word) join tagrel.tags t on t.id = l.tag_id
        group by 1
    """
    return pairs(db, sql, labels=list(labels))


def with_ids(db: Connection, tags: Collection[str]) -> set[str]:
    """Those of the tags that are terms of the thesaurus."""
    sql = "select spelling from tagrel.tags where spelling = any (cast(:tags as text[])) and term_id is not null"
    return set(column(db, sql, tags=list(tags)))


def unplaced(db: Connection) -> list[str]:
    """The words that people wrote on images, and that are the label of several terms and the tag of none."""
    sql = """
        select min(l.label) from tagrel.term_labels l left join tagrel._tags t using (name)
        where t.term_id is null and t.stands_for is null group by l.name
        having count(distinct tag_id) > 1 and exists (select from tagrel.user_tags u where u.name = l.name) order by 1
    """
    return column(db, sql)


def restrict_headings(db: Connection, restricted: bool) -> int:
    """Make each term that has narrower ones search_only, or undo that. Returns how many changed."""
    sql = """
        update tagrel.tags t set restriction = :restriction
        where term_id is not null and not restricts_branch and restriction is distinct from :restriction
          and exists (select from tagrel.implications where parent = t.name)
    """
    call(db, "_lock", "tags")
    changed = run(db, sql, restriction="search_only" if restricted else None)
    call(db, "_spread_restrictions")
    return changed


def restricting(db: Connection, tag: str) -> str | None:
    """The tag on which an admin set the restriction that holds for this one. It may be this one."""
    sql = """
        select tagrel.spelling(t.name) from tagrel.tags t, tagrel._name(:tag) own (name)
        where t.restriction = (select restricted_to from tagrel.tags where name = own.name) and (
            tagrel._name(t.name) = own.name
            or restricts_branch and own.name in (select tagrel._branch(array[tagrel._name(t.name)])))
        order by tagrel._name(t.name) <> own.name, t.name limit 1
    """
    found: str | None = value(db, sql, tag=tag)
    return found
