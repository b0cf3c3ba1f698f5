"""tagrel.tag_surveys: what the survey has worked out about each tag."""

import json
from collections.abc import Collection, Mapping
from typing import Any, NamedTuple

from sqlalchemy import Connection

from tagrel_index.evidence.phrases import tag_terms
from tagrel_index.evidence.terms import plain_label
from tagrel_index.store.database.connection import column, rows, run, value


class Counts(NamedTuple):
    """How much a tag's evidence has grown and changed in one survey."""

    examples: int
    owner_tags: int
    clicked: int
    searched: int
    captioned: int
    judgments: int
    evidence_changes: float
    judgment_changes: int


class Totals(NamedTuple):
    """A tag that is not hidden, with its own evidence alone."""

    id: int
    name: str
    spelling: str
    examples: int
    owner_tags: int
    evidence_changes: float
    judgment_changes: int


class Wording(NamedTuple):
    tag_id: int
    spelling: str
    description: str | None
    field: str | None
    phrase: str
    label: str | None
    """Of a term of the thesaurus. `broader` is that of the term just above it."""
    broader: str | None


class SurveyedTag(NamedTuple):
    """A row of tagrel._training_inputs."""

    id: int
    name: str
    phrase: str
    wanted: bool
    field: str | None
    examples: int
    evidence_changes: float
    judgment_changes: int
    relations: str
    """A digest of its field, its relatives and its aliases."""
    description: str | None
    is_parent: bool
    is_term: bool
    requested: bool


class Sought(NamedTuple):
    """A name that texts are searched for."""

    tag_id: int
    """Of the tag that it means, which for an alias is another."""
    name: str
    """As it was spelled, because the language decides what its capitals stand for."""
    chosen: bool
    """Whether a person wrote it or asked for it."""


def _in_texts(spelling: str, label: str | None) -> str:
    """How a text mentions a tag. It has none of the qualifiers that a thesaurus needs."""
    return spelling if label is None else plain_label(label)


def _joined(text: str, language: str) -> str:
    return " ".join(tag_terms(text, language))


def add_missing(db: Connection, language: str) -> None:
    """Give each new tag its row, with its name split into terms."""
    _write_terms(db, "where id not in (select tag_id from tagrel.tag_surveys)", language)


def split_again(db: Connection, language: str) -> None:
    """Work out every tag's terms anew."""
    _write_terms(db, "", language)


def _write_terms(db: Connection, condition: str, language: str) -> None:
    found = rows(db, dict[str, Any], f"select id, spelling, label from tagrel.tags {condition}")
    names = {row["id"]: _in_texts(row["spelling"], row["label"]) for row in found}
    run(
        db,
        """
        insert into tagrel.tag_surveys (tag_id, terms)
        select id, string_to_array(joined, ' ')
        from unnest(cast(:ids as integer[]), cast(:terms as text[])) new (id, joined)
        on conflict (tag_id) do update set terms = excluded.terms
        """,
        ids=list(names),
        terms=[_joined(name, language) for name in names.values()],
    )


def unknown_words(db: Connection, words: Collection[str], language: str) -> list[str]:
    """Those of the words that are no tag yet, in any form, such as the plural."""
    sql = """
        select word from unnest(cast(:words as text[]), cast(:terms as text[]))
            with ordinality given (word, joined, place)
        where joined not in (select array_to_string(terms, ' ') from tagrel.tag_surveys) order by place
    """
    return column(db, sql, words=list(words), terms=[_joined(word, language) for word in words]) if words else []


def sought(db: Connection) -> list[Sought]:
    sql = """
        select meant.id as tag_id, own.spelling, own.label,
            own.requested or own.hidden or exists (select from tagrel.user_tags u where u.name = own.name) as chosen
        from tagrel._tags own join tagrel.tags meant on meant.name = coalesce(own.stands_for, own.name)
    """
    return rows(db, lambda tag_id, chosen, **words: Sought(tag_id, _in_texts(**words), chosen), sql)


def take_unsought(db: Connection) -> list[str]:
    """The names of the new and newly aliased tags, which stored texts have yet to be searched for. Each comes once."""
    sql = """
        update tagrel.tag_surveys set sought_in_logs = true from tagrel.tags t
        where not sought_in_logs and t.id = tag_id returning t.spelling, t.label
    """
    return rows(db, _in_texts, sql)


def add_counts(db: Connection, counts: Mapping[int, Counts]) -> None:
    sums = ", ".join(f"{name} = s.{name} + more.{name}" for name in Counts._fields)
    run(
        db,
        f"""
        update tagrel.tag_surveys s set {sums}
        from jsonb_populate_recordset(null::tagrel.tag_surveys, :counts) more where more.tag_id = s.tag_id
        """,
        counts=json.dumps([{"tag_id": tag_id, **more._asdict()} for tag_id, more in counts.items()]),
    )


def own_examples(db: Connection, min_examples: int) -> list[int]:
    """The number of examples of each tag that the collection can learn, or has asked for.

    A frozen tag counts with the examples of its model, which may have been learned elsewhere.
    """
    sql = """
        select greatest(examples, (select max(m.examples) from tagrel.models m where m.tag_id = t.id and t.frozen))
        from tagrel._tags t join tagrel.tag_surveys on tag_id = id
        where not hidden and (requested or examples >= :min_examples)
    """
    return column(db, sql, min_examples=min_examples)


def mark_starters(db: Connection, words: Collection[str], language: str) -> None:
    """Mark one tag for each word: of its forms, the one that the collection uses most."""
    run(
        db,
        """
        with chosen as (
            select distinct on (terms) id from tagrel.tags join tagrel.tag_surveys on tag_id = id
            where array_to_string(terms, ' ') in (select unnest(cast(:terms as text[])))
            order by terms, blocked desc, requested desc, examples desc, id)
        update tagrel.tag_surveys set starter = not starter where starter <> (tag_id in (table chosen))
        """,
        terms=[_joined(word, language) for word in words],
    )


def unused_terms(db: Connection) -> int:
    """How many terms have no narrower one, and no evidence but titles."""
    sql = """
        select count(*) from tagrel._tags t join tagrel.tag_surveys on tag_id = id
        where term_id is not null and not hidden and owner_tags + clicked + searched + judgments = 0
          and not exists (select from tagrel.implications where parent = t.name)
    """
    return int(value(db, sql))


def mark_wanted(db: Connection, rare_terms: int) -> None:
    """A parent is wanted for the sake of its children's models too, since it finds whatever they find.

    So are up to `rare_terms` terms that have too few examples: first those with the most, and then those whose nearest
    broader term has the most. Terms of which nothing at all is known are taken only if there is room for them all.
    """
    run(
        db,
        """
        with parents as (
            select unnest(ancestors) from tagrel.relations join tagrel.tags using (name)
            where requested or id in (select tag_id from tagrel._models_due)
        ), too_few as (
            select t.id, t.name, s.examples, count(*) over () as terms,
                (select min(inherited_examples) from tagrel.relations where name = any (r.ancestors)) as nearby
            from tagrel._tags t join tagrel.tag_surveys s on s.tag_id = t.id left join tagrel.relations r using (name)
            where term_id is not null and not hidden and restricted_to is distinct from 'off'
              and s.examples + coalesce(r.inherited_examples, 0) < (select min_examples from tagrel._settings)
        ), rare as (
            select id from too_few where examples > 0 or nearby > 0 or terms <= :rare_terms
            order by examples desc, nearby desc nulls last, name limit :rare_terms)
        update tagrel.tag_surveys s set wanted = not s.wanted
        from tagrel._tags t join tagrel._training_inputs i on i.tag_id = t.id, tagrel._settings
        where t.id = s.tag_id and s.wanted <> (not (hidden or frozen) and restricted_to is distinct from 'off' and (
            requested or starter or t.name in (table parents) or t.id in (table rare)
            or ((learns_from_evidence or term_id is not null) and i.examples >= min_examples)))
        """,
        rare_terms=rare_terms,
    )


def totals(db: Connection) -> list[Totals]:
    sql = """
        select id, name, spelling, examples, owner_tags, evidence_changes, judgment_changes
        from tagrel._tags join tagrel.tag_surveys on tag_id = id where not hidden order by name
    """
    return rows(db, Totals, sql)


def wordings(db: Connection) -> list[Wording]:
    """Of the wanted tags."""
    sql = """
        select tag_id, spelling, i.description, field, phrase, label, (
            select min(above.label) from tagrel.implications step join tagrel.tags above on above.name = step.parent
            where step.tag = t.name and t.term_id is not null) as broader
        from tagrel._training_inputs i join tagrel.tags t using (name) where wanted
    """
    return rows(db, Wording, sql)


def set_phrases(db: Connection, phrases: Mapping[int, str]) -> None:
    sql = """
        update tagrel.tag_surveys s set phrase = new.phrase
        from unnest(cast(:ids as integer[]), cast(:phrases as text[])) new (id, phrase) where s.tag_id = new.id
    """
    run(db, sql, ids=list(phrases), phrases=list(phrases.values()))


def wanted_among(db: Connection, tag_ids: Collection[int]) -> set[int]:
    sql = "select tag_id from tagrel.tag_surveys where wanted and tag_id = any (:ids)"
    return set(column(db, sql, ids=list(tag_ids)))


def for_training(db: Connection, limit: int) -> list[SurveyedTag]:
    """The tags that a training may look at, by name: every wanted one, and the commonest of the rest."""
    return rows(
        db,
        SurveyedTag,
        """
        select id, name, phrase, wanted, field, examples, evidence_changes, judgment_changes, relations, description,
            is_parent, is_term, requested
        from (
            select t.id, i.*, term_id is not null as is_term, requested,
                row_number() over (order by examples desc, name) as place
            from tagrel._tags t join tagrel._training_inputs i using (name)
            where not hidden and (wanted or examples > 0 or (relations <> '' and judgment_changes > 0))
        ) ranked where wanted or place <= :limit order by name
        """,
        limit=limit,
    )
