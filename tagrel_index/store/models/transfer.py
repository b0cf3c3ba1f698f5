"""The tags, models, aliases, hierarchy and fields as a vocabulary file lists them, out of the database and into it."""

import json
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

from sqlalchemy import Connection

from tagrel_index.formats.vocabulary_file import Contents, LearnedTag, ListedField, ListedTerm
from tagrel_index.scoring.model import TagModel
from tagrel_index.store.database.connection import call, column, pairs, rows, run, value
from tagrel_index.store.vocabulary import fields, relations, terms


@dataclass(frozen=True)
class Decisions:
    """What people decided about the tags. The fields are those of `Contents`."""

    blocked: list[str]
    aliases: list[tuple[str, str]]
    parents: list[tuple[str, str]]
    fields: list[ListedField]
    not_fields: list[str]
    terms: list[ListedTerm]
    restrictions: list[tuple[str, str, bool]]


def learned_tags(db: Connection, set_id: int) -> dict[int, LearnedTag]:
    """The tags that have a model to use, by the model's id."""
    sql = """
        select model_id, spelling as tag, description, (starter or term_id is not null) and not requested as starter,
            m.examples, written_odds, trained_at
        from tagrel._models_due d
        join tagrel.models m on m.id = model_id
        join tagrel.tags t on t.id = d.tag_id
        join tagrel.tag_surveys s on s.tag_id = t.id
        where d.feature_set_id = :set and not d.damaged order by model_id
    """
    found: list[dict[str, Any]] = rows(db, dict, sql, set=set_id)
    return {row["model_id"]: LearnedTag(**row) for row in found}


def decisions(db: Connection) -> Decisions:
    spelled = pairs(db, "select name, spelling from tagrel.tags")
    aliases = pairs(db, "select name, target from tagrel.aliases where not from_thesaurus order by name")
    return Decisions(
        blocked=column(db, "select spelling from tagrel.tags where blocked order by name"),
        aliases=[(spelled[alias], spelled[target]) for alias, target in aliases.items()],
        parents=_parents_in_force(db, spelled),
        fields=_fields(db, spelled),
        not_fields=[field.spelling for field in fields.declared(db) if field.refused],
        terms=[ListedTerm(**vars(own.term)) for _, own in sorted(terms.stored(db).items())],
        restrictions=_restrictions(db),
    )


def _restrictions(db: Connection) -> list[tuple[str, str, bool]]:
    """The narrowest come first, since a tag takes no restriction of its own once its branch has a stricter one."""
    sql = """
        select spelling, restriction, restricts_branch from tagrel.tags left join tagrel.relations using (name)
        where restriction is not null order by cardinality(ancestors) desc, name
    """
    return rows(db, lambda **row: tuple(row.values()), sql)


def _parents_in_force(db: Connection, spelled: dict[str, str]) -> list[tuple[str, str]]:
    """Without a step with which an alias has closed a cycle."""
    related = relations.read(db)
    return [
        (spelled[tag], spelled[parent])
        for tag, parent in dict.fromkeys(relations.implications(db))
        if tag != parent and not (tag in related and parent in related[tag].descendants)
    ]


def _fields(db: Connection, spelled: dict[str, str]) -> list[ListedField]:
    """A recognised field is listed like a declared one, since the tags that showed it do not travel."""
    declared = [
        ListedField(field=field.spelling, tags=field.members and [spelled.get(name, name) for name in field.members])
        for field in fields.declared(db)
        if not field.refused
    ]
    sql = """
        select field, case when not bool_and(name ^@ (tagrel.normalize_tag(field) || ':')) then
            array_agg(spelling order by name) filter (where id in (select tag_id from tagrel._models_due)) end as tags
        from tagrel.relations join tagrel.tags using (name)
        where field is not null and field not in (select spelling from tagrel.fields) group by field order by field
    """
    return declared + rows(db, ListedField, sql)


def take_tag(db: Connection, learned: LearnedTag) -> int:
    """Make it a tag of its own, and return its id. A tag that is blocked here stays so."""
    tag_id: int = value(db, "select id from tagrel._ensure_tag(:tag)", tag=learned.tag)
    if value(db, "select stands_for from tagrel._tags where id = :id", id=tag_id):
        call(db, "alias_tag", learned.tag, None)
    sql = "update tagrel.tags set requested = requested or not :starter, description = :description where id = :id"
    run(db, sql, id=tag_id, starter=learned.starter, description=learned.description)
    return tag_id


def has_model(db: Connection, tag_id: int, set_id: int, blob: bytes) -> bool:
    sql = """
        select blob = :blob and not damaged from tagrel.models
        where tag_id = :tag and feature_set_id = :set and state = 'chosen'
    """
    return bool(value(db, sql, tag=tag_id, set=set_id, blob=blob))


def add_model(db: Connection, tag_id: int, set_id: int, learned: LearnedTag, model: TagModel, blob: bytes) -> None:
    """Store a new version that knows no image of this collection, and choose it. `blob` is `model` as it came."""
    sql = """
        insert into tagrel.models (
            tag_id, version, feature_set_id, visual, name_only, examples, quality, source_weights, written_odds,
            details, positives, hard_negatives, trained_at, blob)
        select :tag_id, coalesce(max(version), 0) + 1, :set, :visual, :name_only, :examples, :quality, :weights,
            :written_odds, :details, '{}', '{}', :trained_at, :blob
        from tagrel.models where tag_id = :tag_id returning id
    """
    model_id = value(
        db,
        sql,
        tag_id=tag_id,
        set=set_id,
        visual=model.visual,
        name_only=model.name_only,
        quality=model.quality,
        weights=json.dumps(model.source_weights),
        details=json.dumps(model.details),
        blob=blob,
        **learned.model_dump(),
    )
    call(db, "_choose_model", model_id)


def set_frozen(db: Connection, tag_ids: Collection[int], frozen: bool) -> None:
    run(db, "select tagrel._freeze(cast(:ids as integer[]), :frozen)", ids=list(tag_ids), frozen=frozen)


def take_decisions(db: Connection, contents: Contents) -> None:
    """Add them to those that were made here."""
    for alias, target in contents.aliases:
        call(db, "alias_tag", alias, target)
    for tag in contents.blocked:
        call(db, "block_tag", tag)
    for tag, parent in contents.parents:
        relations.imply(db, tag, parent)
    for name in contents.not_fields:
        fields.refuse(db, name)
    for field in contents.fields:
        fields.declare(db, field.field, field.tags)
    for tag, restriction, branch in contents.restrictions:
        call(db, "_ensure_tag", tag)
        if value(db, "select restricted_to from tagrel.tags where name = tagrel._name(:tag)", tag=tag) != "off":
            call(db, "restrict_tag", tag, restriction, branch)


def width_of_waiting_vectors(db: Connection) -> int | None:
    """The commonest among the first that the user gave."""
    sql = "select mode() within group (order by cardinality(vector)) from (table tagrel.user_vectors limit 100) given"
    found: int | None = value(db, sql)
    return found
