"""Tags that are probably one tag, less the pairs in tagrel.distinct_tags, which an admin has said are not."""

from sqlalchemy import Connection

from tagrel_index.evidence.synonyms import ProposedAlias, likely_aliases
from tagrel_index.store.database import stored_settings
from tagrel_index.store.database.connection import rows, run
from tagrel_index.store.vocabulary import tag_surveys, terms


def listed(db: Connection) -> list[ProposedAlias]:
    """Those for the commonest tags come first. Two terms of the thesaurus, as `glass` and `glasses`, are never one."""
    tags = tag_surveys.totals(db)
    names = {tag.spelling: tag.name for tag in tags}
    # Captions and clicks count for every form of a word alike, so how owners spell it weighs double.
    examples = {tag.spelling: tag.examples + tag.owner_tags for tag in tags}
    refused = {frozenset(pair) for pair in rows(db, lambda name, other: (name, other), "table tagrel.distinct_tags")}
    found = likely_aliases(examples, stored_settings.read(db).language)
    are_terms = terms.with_ids(db, {tag for pair in found for tag in (pair.alias, pair.tag)})
    kept = (
        pair
        for pair in found
        if frozenset((names[pair.alias], names[pair.tag])) not in refused and not {pair.alias, pair.tag} <= are_terms
    )
    # A term has the name that the thesaurus chose, so it is the one that stays.
    turned = (pair._replace(alias=pair.tag, tag=pair.alias) if pair.alias in are_terms else pair for pair in kept)
    return sorted(turned, key=lambda pair: (-examples[pair.tag], pair.tag))


def refuse(db: Connection, alias: str, tag: str) -> None:
    sql = """
        insert into tagrel.distinct_tags
        select min(name), max(name) from (values (:alias), (:tag)) given (tag), tagrel.normalize_tag(tag) name
        on conflict do nothing
    """
    run(db, sql, alias=alias, tag=tag)
