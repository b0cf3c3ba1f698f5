"""tagrel.tags: the vocabulary, and what people decided about each tag."""

from collections.abc import Collection, Sequence

from sqlalchemy import Connection

from tagrel_index.errors import InputError
from tagrel_index.limits import MAX_TAG_CHARACTERS
from tagrel_index.store.database.connection import column, run, value
from tagrel_index.store.review import judgments


def ask_for(db: Connection, tag: str, description: str | None, examples: Sequence[str], reviewer: str) -> str:
    """Ask for a tag, with the keys of images that a reviewer says show it. Returns the tag as the views spell it."""
    if not tag.strip() or len(tag) > MAX_TAG_CHARACTERS:
        raise InputError(f"a tag has 1 to {MAX_TAG_CHARACTERS} characters, and {tag[:40]!r} does not")
    judgments.add(db, reviewer, [judgments.Answer(key, tag, True) for key in examples])
    return str(value(db, "select tagrel.add_tag(:tag, :description)", tag=tag, description=description))


def add_written(db: Connection, image_keys: Collection[str]) -> None:
    """Add the new tags that people wrote on these images. Each takes its commonest spelling, and keeps it."""
    written = """(
        select image_key, name, tag from tagrel.user_tags union all select image_key, name, tag from tagrel.judgments)
    """
    new = column(
        db,
        f"""
        select distinct name from {written} w where image_key = any (cast(:keys as text[]))
        except select name from tagrel.tags
        """,
        keys=list(image_keys),
    )
    run(
        db,
        f"""
        insert into tagrel.tags (name, spelling)
        select name, mode() within group (order by btrim(tag)) from {written} w
        where name = any (cast(:new as text[])) and name <> '' group by name order by name on conflict do nothing
        """,
        new=new,
    )


def add_words(db: Connection, words: Collection[str]) -> None:
    sql = """
        insert into tagrel.tags (name, spelling)
        select tagrel.normalize_tag(word), word from unnest(cast(:words as text[])) word on conflict do nothing
    """
    run(db, sql, words=list(words))


def any_chosen(db: Connection) -> bool:
    """Whether people have written a tag on any image, asked for one, or brought a thesaurus."""
    sql = "select exists (table tagrel.user_tags) or exists (select from tagrel.tags where requested or term_id <> '')"
    return bool(value(db, sql))


def aliases(db: Connection, tag: str) -> list[str]:
    return column(db, "select spelling from tagrel._tags where stands_for = tagrel._name(:tag) order by 1", tag=tag)


def remove_unused(db: Connection) -> None:
    """Drop the tags that nobody writes, asks for or refers to any more, and that have no model in use."""
    unused = column(
        db,
        """
        select t.id from tagrel._tags t join tagrel.tag_surveys s on s.tag_id = t.id
        where examples = 0 and not (wanted or requested or starter or hidden or frozen)
          and term_id is null and restriction is null
          and sought_in_logs  -- an undone alias is kept until the survey has given it back its evidence
          and not exists (select from tagrel._tags other where other.stands_for = t.name)
          and not exists (select from tagrel.user_tags u where u.name = t.name)
          and not exists (select from tagrel.judgments j where j.name = t.name)
          and not exists (select from tagrel.implications i where t.name in (i.tag, i.parent))
          and not exists (select from tagrel.entries e where e.tag_id = t.id)
          and not exists (select from tagrel._models_due d where d.tag_id = t.id)
        """,
    )
    if unused:
        run(
            db,
            "select tagrel._delete_models(array(select id from tagrel.models where tag_id = any (:ids)))",
            ids=unused,
        )
        run(db, "delete from tagrel.tags where id = any (:ids)", ids=unused)
