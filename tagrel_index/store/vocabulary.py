"""Which tags there are, which of them are wanted, and which are due for training."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from sqlalchemy import Connection

from tagrel_index.evidence.queries import terms
from tagrel_index.store import feature_sets
from tagrel_index.store.database import Row, column, rows, run, value
from tagrel_index.store.stored_settings import counter


@dataclass(frozen=True)
class Size:
    """How many images are described, and how many of those have evidence."""

    images: int
    evidenced: int


def size(db: Connection) -> Size:
    target = feature_sets.target(db)
    return Size(feature_sets.population(db, target.id) if target else 0, counter(db, "evidenced"))


def add_written_tags(db: Connection) -> None:
    """The new tags of the surveyed images. Each takes its commonest spelling, and keeps it."""
    written = """(
        select image_key, name, tag from tagrel.user_tags union all select image_key, name, tag from tagrel.judgments)
    """
    new = column(
        db,
        f"""
        select distinct name from surveyed join {written} w on image_key = key
        where name <> '' and not exists (select from tagrel.tags where name = w.name)
        """,
    )
    run(
        db,
        f"""
        insert into tagrel.tags (name, spelling)
        select name, mode() within group (order by btrim(tag)) from {written} w
        where name = any (cast(:new as text[])) group by name order by name on conflict do nothing
        """,
        new=new,
    )
    _split_names(db)


def add_words(db: Connection, words: Sequence[str]) -> None:
    """Add tags, except those that the collection has in another form, such as the plural."""
    run(
        db,
        """
        insert into tagrel.tags (name, spelling, terms)
        select tagrel.normalize_tag(word), word, string_to_array(joined, ' ')
        from unnest(cast(:words as text[]), cast(:terms as text[])) given (word, joined)
        where not exists (select from tagrel.tags where terms = string_to_array(joined, ' '))
        on conflict do nothing
        """,
        words=list(words),
        terms=[" ".join(terms(word)) for word in words],
    )


def _split_names(db: Connection) -> None:
    names = column(db, "select name from tagrel.tags where terms is null")
    run(
        db,
        """
        update tagrel.tags t set terms = string_to_array(joined, ' ')
        from unnest(cast(:names as text[]), cast(:terms as text[])) given (name, joined) where given.name = t.name
        """,
        names=names,
        terms=[" ".join(terms(name)) for name in names],
    )


def mark_surveyed(db: Connection) -> None:
    run(db, "update tagrel.tags set examples = 0 where examples is null")


def own_words(db: Connection, min_examples: int) -> tuple[int, int]:
    """How many tags the collection can learn or has asked for, and how many examples those have."""
    found = rows(
        db,
        """
        select count(*), coalesce(sum(examples), 0) from tagrel.tags
        where not blocked and alias_of is null and (requested or examples >= :min_examples)
        """,
        min_examples=min_examples,
    )[0]
    return found[0], found[1]


def mark_starters(db: Connection, words: Sequence[str]) -> None:
    """Mark one tag for each word: of its forms, the one that the collection uses most."""
    add_words(db, words)
    run(
        db,
        """
        with chosen as (
            select distinct on (terms) id from tagrel.tags
            where array_to_string(terms, ' ') in (select unnest(cast(:terms as text[])))
            order by terms, blocked desc, requested desc, examples desc nulls last, id)
        update tagrel.tags set starter = not starter, examples = coalesce(examples, 0)
        where starter <> (id in (table chosen))
        """,
        terms=[" ".join(terms(word)) for word in words],
    )


def mark_wanted(db: Connection, min_examples: int | None) -> None:
    """`min_examples` is None when only listed tags are learned."""
    run(
        db,
        """
        update tagrel.tags set wanted = not wanted, tried_images = null, obstacle = null
        where wanted <> (
            not blocked and alias_of is null and (requested or starter or coalesce(examples >= :least, false)))
        """,
        least=min_examples,
    )


def due(db: Connection, share: float, now: Size) -> list[int]:
    """Tags that were never tried, whose evidence changed enough, or whose collection has outgrown their training."""
    return column(
        db,
        """
        select t.id from tagrel.tags t left join tagrel.models m on m.tag_id = t.id and m.state = 'active'
        where wanted and not exists (select from tagrel.failed_jobs f where f.kind = 'train' and f.subject = t.id)
          and (tried_images is null
            or changes >= greatest(1, :share * tried_examples)
            or :evidenced >= 2 * greatest(tried_evidenced, 10)
            or (obstacle is not null and (:images >= 1.25 * tried_images or :evidenced <> tried_evidenced))
            or (m.id is not null and m.quality is null and :images >= 4 * tried_images))
        order by t.name
        """,
        share=share,
        images=now.images,
        evidenced=now.evidenced,
    )


def forget_trainings(db: Connection) -> None:
    """Make every tag due."""
    run(db, "update tagrel.tags set tried_images = null where tried_images is not null")
    run(db, "delete from tagrel.failed_jobs where kind = 'train'")


def all_tried(db: Connection) -> bool:
    return not value(
        db,
        """
        select exists (
            select from tagrel.tags t where wanted and tried_images is null
            and not exists (select from tagrel.failed_jobs f where f.kind = 'train' and f.subject = t.id))
        """,
    )


def columns(db: Connection, limit: int) -> Sequence[Row]:
    """The tags that a training may look at, by name: every wanted one, and the commonest of the rest."""
    return rows(
        db,
        """
        select id, name, coalesce(description, name) as phrase, wanted, examples, changes from (
            select *, row_number() over (order by examples desc, name) as place from tagrel.tags
            where not blocked and alias_of is null and (wanted or examples > 0)
        ) ranked where wanted or place <= :limit order by name
        """,
        limit=limit,
    )


def record_training(db: Connection, tag: Row, seen: Size, obstacle: str | None) -> None:
    """`tag` is its row of `columns`, as the training saw it."""
    run(
        db,
        """
        update tagrel.tags set changes = greatest(changes - :changes, 0), tried_examples = :examples,
            tried_images = case when coalesce(description, name) = :phrase then :images end,
            tried_evidenced = :evidenced, obstacle = :obstacle
        where id = :id
        """,
        id=tag.id,
        phrase=tag.phrase,
        changes=tag.changes,
        examples=tag.examples,
        images=seen.images,
        evidenced=seen.evidenced,
        obstacle=obstacle,
    )


def record_no_images(db: Connection, tag_ids: Collection[int]) -> None:
    run(
        db,
        "update tagrel.tags set tried_images = 0, obstacle = 'no image has been described yet' where id = any (:ids)",
        ids=list(tag_ids),
    )


def remove_unused(db: Connection) -> None:
    """Drop tags that nobody writes, asks for or refers to any more."""
    run(
        db,
        """
        delete from tagrel.tags t
        where examples = 0 and not (wanted or requested or starter or blocked) and alias_of is null
          and sought_in_logs  -- an undone alias is kept until the survey has given it back its evidence
          and not exists (select from tagrel.tags a where a.alias_of = t.name)
          and not exists (select from tagrel.user_tags u where u.name = t.name)
          and not exists (select from tagrel.judgments j where j.name = t.name)
          and not exists (
              select from tagrel.models m
              where m.tag_id = t.id and not (m.settled and m.state in ('retired', 'rejected')))
        """,
    )


def wanted_among(db: Connection, tag_ids: Collection[int]) -> set[int]:
    return set(column(db, "select id from tagrel.tags where wanted and id = any (:ids)", ids=list(tag_ids)))
