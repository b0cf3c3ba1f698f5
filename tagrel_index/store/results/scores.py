"""tagrel.scores: the stored pairs of an image and an entry of a release."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from sqlalchemy import Connection

from tagrel_index.store.database.binary_copy import read_arrays, write_arrays
from tagrel_index.store.database.connection import array_literal, column, run


@dataclass(frozen=True)
class Pairs:
    """Scored pairs, as columns."""

    image_id: NDArray[np.int64]
    entry_id: NDArray[np.int32]
    score: NDArray[np.float32]
    probability: NDArray[np.float32]
    likely: NDArray[np.bool_]
    vouched: NDArray[np.bool_]
    doubted: NDArray[np.bool_]
    box: NDArray[np.int32]
    owner_chance: NDArray[np.float32]


def spoken_pairs(db: Connection, image_ids: Collection[int], entry_ids: Sequence[int]) -> NDArray[np.void]:
    """The pairs that a person wrote or judged, which are stored whatever their probability.

    `column` is a place in `entry_ids`. The other fields are those of `Written`, with `fair` for `held_out`.
    """
    return read_arrays(
        db,
        """
        with columns as materialized (
            select (place - 1)::integer as place, name, model_id
            from unnest(%(entries)s::integer[]) with ordinality given (id, place)
            join tagrel.entries e using (id) join tagrel.tags t on t.id = e.tag_id),
        said as materialized (
            select i.id, said.* from tagrel.images i, lateral (
                select name, bool_or(own) as own from (
                    select name, true as own from tagrel._owner_tags where image_key = i.key
                    union all select name, false from tagrel._all_judgments where image_key = i.key
                ) words group by name) said
            where i.id = any (%(ids)s::bigint[]))
        select id, place, bool_or(own), bool_or(implied), coalesce((
            select probability from tagrel._held_out_scores h where (h.model_id, image_id) = (c.model_id, id)), 'NaN')
        from (
            select id, name, own, false as implied from said
            union all
            select id, unnest(ancestors), false, true from said join tagrel.relations using (name)
            where own and name not in (select name from columns)
        ) pairs join columns c using (name) group by id, place, model_id
        """,
        {"image_id": ">i8", "column": ">i4", "own": "?", "implied": "?", "fair": ">f4"},
        ids=array_literal(image_ids),
        entries=array_literal(entry_ids),
    )


def spoken_images(db: Connection, names: Sequence[str]) -> NDArray[np.int64]:
    """In rising order, the images for which `spoken_pairs` may find one of these tags."""
    sql = """
        with written as materialized (
            select array(select distinct unnest(tagrel._names_under(name)) from unnest(%(names)s::text[]) name))
        select (select id from tagrel.images where key = image_key) from (
            select image_key from tagrel.user_tags where name = any ((table written)::text[])
            union all select image_key from tagrel.judgments where name = any ((table written)::text[])) spoken
    """
    return np.unique(read_arrays(db, sql, {"image_id": ">i8"}, names=list(names))["image_id"]).astype(np.int64)


def held_out_pairs(db: Connection, image_ids: Collection[int], entry_ids: Sequence[int]) -> NDArray[np.void]:
    """The pairs that a model learned from, with the fields of `spoken_pairs`."""
    sql = """
        select image_id, (place - 1)::integer, probability
        from unnest(%(entries)s::integer[]) with ordinality given (id, place)
        join tagrel.entries using (id) join tagrel._held_out_scores using (model_id)
        where image_id = any (%(ids)s::bigint[])
    """
    kinds = {"image_id": ">i8", "column": ">i4", "fair": ">f4"}
    return read_arrays(db, sql, kinds, ids=list(image_ids), entries=list(entry_ids))


def rejected_pairs(db: Connection, image_ids: Collection[int], entry_ids: Sequence[int]) -> NDArray[np.void]:
    """The pairs on which a judgment of the image itself says no, with the fields of `spoken_pairs`."""
    sql = """
        with said as materialized (
            select id, (tagrel._verdicts_on(key)).verdicts from tagrel.images i
            where id = any (%(ids)s::bigint[]) and (select true from tagrel.judgments where image_key = i.key limit 1))
        select said.id, (place - 1)::integer
        from said, unnest(%(entries)s::integer[]) with ordinality given (id, place)
        join tagrel.entries e using (id) join tagrel.tags t on t.id = e.tag_id
        where not (verdicts -> t.name -> 'relevant')::boolean
    """
    return read_arrays(db, sql, {"image_id": ">i8", "column": ">i4"}, ids=list(image_ids), entries=list(entry_ids))


def of_images(db: Connection, image_ids: Collection[int]) -> NDArray[np.void]:
    """These images' stored pairs, with the columns by which annotations are chosen."""
    kinds = {"image_id": ">i8", "entry_id": ">i4", "probability": ">f4", "owner_chance": ">f4"}
    kinds |= dict.fromkeys(("likely", "vouched", "doubted"), "?")
    sql = f"""
        select s.* from unnest(%(ids)s::bigint[]) id,
            lateral (select {", ".join(kinds)} from tagrel.scores where image_id = id offset 0) s
    """
    return read_arrays(db, sql, kinds, ids=array_literal(image_ids))


# Some entries' rows between two images. It is held to the index scores_by_entry, since a new entry has no statistics.
_BETWEEN = """
    unnest(cast(:entries as integer[])) entry, lateral (
        select ctid as place, image_id from tagrel.scores
        where entry_id = entry and image_id >> 10 between cast(:first as bigint) >> 10 and cast(:last as bigint) >> 10
          and image_id + 0 between :first and :last offset 0) found
"""


def images_scored_by(db: Connection, entry_ids: Collection[int], first_image: int, last_image: int) -> list[int]:
    """The images between two ids that any of these entries has stored a score for, in rising order."""
    sql = f"select distinct image_id from {_BETWEEN} order by 1"
    return column(db, sql, first=first_image, last=last_image, entries=array_literal(entry_ids))


def delete_between(db: Connection, entry_ids: Collection[int], first_image: int, last_image: int) -> list[int]:
    """Delete some entries' scores. Returns the images whose rows were left, because an application has locked them."""
    sql = f"""
        with found as materialized (select place, image_id from {_BETWEEN}),
        deleted as (
            delete from tagrel.scores where ctid = any (array(
                select ctid from tagrel.scores where ctid = any (array(select place from found))
                for update skip locked))
            returning ctid as place, image_id)
        select distinct image_id from (table found except table deleted) locked
    """
    return column(db, sql, first=first_image, last=last_image, entries=array_literal(entry_ids))


def delete(db: Connection, image_ids: Collection[int], keep: Collection[int]) -> None:
    """Delete these images' scores, except those of the entries in `keep`."""
    sql = "delete from tagrel.scores where image_id = any (:images) and entry_id <> all (cast(:keep as integer[]))"
    run(db, sql, images=list(image_ids), keep=list(keep))


def write(db: Connection, scored: Pairs) -> None:
    write_arrays(db, "tagrel.scores", **vars(scored))


def forget_unlikely_choices(db: Connection, image_ids: Collection[int]) -> None:
    """Undo `add_choices` for these images."""
    sql = """
        update tagrel.scores set likely = false
        where image_id = any (:ids) and likely and probability < tagrel._likely()
    """
    run(db, sql, ids=list(image_ids))


def add_choices(db: Connection, chosen: Pairs) -> None:
    """An image shows the tags that a selector chose, though the papers' selectors may choose improbable ones."""
    if len(chosen.image_id):
        sql = """
            insert into tagrel.scores (image_id, entry_id, score, probability, box, owner_chance, likely)
            select *, true from unnest(
                cast(:image_id as bigint[]), cast(:entry_id as integer[]), cast(:score as real[]),
                cast(:probability as real[]), cast(:box as integer[]), cast(:owner_chance as real[]))
            on conflict (image_id, entry_id) do update set likely = true
        """
        run(db, sql, **{name: values.tolist() for name, values in vars(chosen).items()})
