"""Finding the image that each staged row names. The result is the temporary table `matched`."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from sqlalchemy import Connection

from tagrel_index.formats.file_names import printable
from tagrel_index.formats.image_names import Extent, endings
from tagrel_index.store.database.binary_copy import write_rows
from tagrel_index.store.database.connection import column, first, run, value

_EXACT = """
    create temp table matched on commit drop as
    select image, i.key, null::text[] as candidates, image as path, null::text as dropped
    from (select distinct image from staged) named left join tagrel.images i on i.key = image
"""

_AS_WRITTEN = r"""
    insert into sought
    select image, 0, regexp_replace(replace(normalize(image, nfc), '\', '/'), '^(\./)+', ''), null, :least
    from matched where key is null
"""
# pandas writes a column of numbers that has gaps as fractions, so `78.0` is also sought as `78`.
_AS_A_WHOLE_NUMBER = r"""
    insert into sought
    select image, 1, split_part(path, '.', 1), null, least_extent from sought where path ~ '^\d+\.0+$'
"""

# A table may name a page before a worker has split its file. So the file is sought too, and the page is given a row
# that the split takes over. If the file has no such page, the row stays, and is listed as waiting. The first page of a
# file that has no others is the file itself.
_FRAGMENT = r"'(#page=\d+|#t=[\d.]+)$'"
_LAST = 1000  # more attempts than any name has
_AS_A_FILE = f"""
    insert into sought select image, attempt + {_LAST}, regexp_replace(path, {_FRAGMENT}, ''), dropped, least_extent
    from sought where path ~ {_FRAGMENT}
"""
_TO_PARTS = f"""
    with named as (
        select image, key || substring(image from {_FRAGMENT}) as part,
            exists (select from tagrel.jobs where subject = i.id and kind = 'describe') as is_unsplit,
            image like '%#page=1' and not exists (select from tagrel.images where file_id = i.id) as is_whole
        from matched join tagrel.images i using (key) where image ~ {_FRAGMENT} and key !~ {_FRAGMENT}
    ), added as (
        insert into tagrel.images (key) select distinct part from named where is_unsplit on conflict do nothing)
    update matched m set key = case
        when is_unsplit or exists (select from tagrel.images where key = part) then part when is_whole then m.key end
    from named where named.image = m.image
"""

# Every form in which a table may name an image has a level, and the lowest level that fits a name wins.
_FIT = rf"""
    with known as (
        select key, uri, regexp_replace(key, '^[^/]*/', '') as relative, regexp_replace(key, '^.*/', '') as file,
            case when starts_with(uri, :beside) then substr(uri, length(:beside) + 1) end as from_table,
            starts_with(key, :folder || '/') is not true as elsewhere, case when file_id is null then item end as item
        from tagrel.images
    ), paths as (
        select known.*, level, extent, form from known, lateral (
            values (1, {Extent.KEY}, key), (2, {Extent.PATH}, from_table), (3, {Extent.PATH}, relative),
                (5, {Extent.END}, file)
            union all
            select 4, {Extent.END}, array_to_string(parts[start:], '/')
            from string_to_array(key, '/') parts, generate_series(3, cardinality(parts) - 1) start
        ) f (level, extent, form)
    ), forms as (
        select key, elsewhere, from_table, relative, f.level, extent, f.form from paths, lateral (
            values (level, form), (level + 10, regexp_replace(form, '\.\w{{1,5}}$', ''))) f (level, form)
        union all
        select key, elsewhere, from_table, relative, level, extent, form from known, lateral (values
            (1, {Extent.KEY}, uri),
            -- Shops and Label Studio store an upload with underscores for its spaces, and without its brackets.
            (20, {Extent.END}, nullif(translate(file, ' (),', '_'), file)),
            -- Flickr names a photo by its id, which stands at one end of the exported file's name.
            (21, {Extent.END}, substring(file from '_(\d{{6,}})(_o)?\.\w+$')),
            (21, {Extent.END}, substring(file from '^(\d{{6,}})_([0-9a-f]+_)?o\.\w+$')),
            -- An item's id will do, unless it is a mere number, which may be that of a missing image as well.
            (22, {Extent.KEY}, substring(item from '.*\D.*'))
        ) f (level, extent, form)
    ), wanted as (
        -- Thousands of images may share a file name. They are grouped before the join, which would be quadratic.
        select normalize(form, nfc) as form, elsewhere, level, extent, (array_agg(key order by key))[1:3] as keys,
            (length(from_table) < length(relative)) is not true as outside_the_tables_folder
        from forms
        where not (:only_folder and elsewhere)
          and lower(normalize(form, nfc) collate "und-x-icu") in (select lower(path collate "und-x-icu") from sought)
        group by 1, 2, 3, 4, 6
    ), ranked as (
        select image, path, dropped, keys, rank() over (
            partition by image order by attempt, elsewhere, form <> path, level, outside_the_tables_folder) as place
        from sought join wanted on lower(form collate "und-x-icu") = lower(path collate "und-x-icu")
        where extent <= least_extent
    ), best as (
        select image, path, dropped, array_agg(distinct key) as keys from ranked, unnest(keys) key
        where place = 1 group by 1, 2, 3)
    update matched m set key = case when cardinality(keys) = 1 then keys[1] end,
        candidates = case when cardinality(keys) > 1 then keys[1:3] end, path = best.path, dropped = best.dropped
    from best where best.image = m.image
"""

# A table of all splits names train/1.jpg and test/1.jpg. If only one of them was imported, both names end like it, and
# it must not get the tags of both. The name that fits more of its key keeps it; a file name alone settles nothing.
_YIELD_TO_RIVALS = """
    with depths as (
        select image, key, dropped,
            least(cardinality(string_to_array(path, '/')), cardinality(string_to_array(key, '/'))) as depth
        from matched where key is not null
    ), rivals as (
        select image, dropped, depth, max(depth) over same as deepest,
            min(dropped) over same <> max(dropped) over same as from_several_folders
        from depths window same as (partition by key))
    update matched m set key = null, candidates = array[m.key] from rivals own
    where own.image = m.image and own.dropped is not null and (depth < deepest or deepest = 1 and from_several_folders)
"""


def match_images(
    db: Connection,
    folder: str | None = None,
    only_folder: bool = False,
    beside: Path | None = None,
    other_names: Mapping[str, Sequence[str]] | None = None,
    least: Extent = Extent.END,
) -> None:
    """Find images by key or location, else by relative path, file name or stem, else by how a longer name ends.

    Images of `folder` come first, then exact letter case, then those in the table's own folder, which is `beside`. A
    name that still fits several images matches none. `other_names` gives further names to try for some. An ending has
    to cover `least` of a key.
    """
    run(db, _EXACT)
    run(db, "analyze matched")
    if not value(db, "select exists (select from matched where key is null)"):
        return

    def fit() -> None:
        run(db, _AS_A_FILE)
        run(db, "analyze sought")
        run(db, _FIT, folder=folder, only_folder=only_folder, beside=beside and printable(f"{beside}/"))
        run(db, "analyze matched")

    def attempts(names: list[str]) -> Iterator[tuple[object, ...]]:
        for name in names:
            found = list(endings(name, beside))
            for other in (other_names or {}).get(name, ()):  # all of the first name is dropped for it
                found += [ending._replace(dropped=name) for ending in endings(other, beside)]
            for attempt, ending in enumerate(found):
                yield name, attempt, ending.path, ending.dropped, min(ending.least, least).value

    columns = "image text, attempt integer, path text, dropped text, least_extent integer"
    run(db, f"create temp table sought ({columns}) on commit drop")
    run(db, _AS_WRITTEN, least=Extent.END.value)
    if least is Extent.END:
        run(db, _AS_A_WHOLE_NUMBER)
    fit()
    if unknown := column(db, "select image from matched where key is null and candidates is null"):
        run(db, "truncate sought")
        write_rows(db, "sought", attempts(unknown))
        fit()
        run(db, _YIELD_TO_RIVALS)
    if value(db, f"select exists (select from matched where image ~ {_FRAGMENT})"):
        run(db, _TO_PARTS)
    run(db, "drop table sought")


class ByEnding(NamedTuple):
    image: str
    key: str
    total: int


def by_ending(db: Connection) -> ByEnding | None:
    """One of the names that were matched without their first folders, and the number of all such names."""
    sql = """
        select image, key, count(*) over () as total from matched where key is not null and dropped is not null
        order by image limit 1
    """
    return first(db, ByEnding, sql)
