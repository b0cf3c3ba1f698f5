"""`search` and `duplicates`."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from tagrel_index.boxes import Box
from tagrel_index.cli.options import among_option, box_option, where_option
from tagrel_index.cli.output import json_option, print_table, say
from tagrel_index.cli.results.show import find_image
from tagrel_index.cli.session import database, workbench

if TYPE_CHECKING:
    from sqlalchemy import Connection

    from tagrel_index.store.search.searches import Query

SHOWN = 20
COUNTED_BY_VECTOR = 1000  # a phrase or a likeness ranks every image, so its facets need a limit


@click.command()
@click.argument("tags", nargs=-1)
@click.option("--text", metavar="PHRASE", help="Rank by a phrase. Tags then only filter.")
@click.option(
    "--words", help='Only images with these words in the picture, title or caption. It takes "a phrase", or, and -word.'
)
@click.option("--like", metavar="IMAGE", help="Rank by likeness to this image. Tags then only filter.")
@click.option(
    "--picture",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="Rank by likeness to a file that need not be in the collection.",
)
@box_option("Look for only this part of the image of --like")
@click.option("--not", "none_of", multiple=True, metavar="TAG", help="Leave out images that carry or show this.")
@click.option("--min-probability", type=click.FloatRange(0, 1), help="The least probability of each tag.")
@click.option("--owners-only", is_flag=True, help="Only images whose owners gave them TAGS, and are not doubted.")
@click.option("--owner", help="Only this owner's images.")
@click.option("--key-prefix", help="Only images whose key starts with this.")
@among_option
@where_option
@click.option("--facets", is_flag=True, help="Count the results' tags: of all, or of the best --limit.")
@click.option("--all", "every", is_flag=True, help="Every result, and not only the best --limit.")
@click.option("--count", is_flag=True, help="Only say how many results there are.")
@click.option("--limit", type=click.IntRange(1, 10**9), help=f"How many results.  [default: {SHOWN}]")
@json_option
def search(
    tags: tuple[str, ...],
    text: str | None,
    like: str | None,
    picture: Path | None,
    box: Box | None,
    facets: bool,
    every: bool,
    count: bool,
    limit: int | None,
    as_json: bool,
    **filters: Any,
) -> None:
    """The best images for all of TAGS, words, a phrase and likeness, in any mix. A file's name or an id finds it.

    Tags give image,score,probability,user_tagged,doubted. Words add the line that matched. A phrase or a picture
    alone gives image,score, where the score is a cosine, and with windows a box. Such a ranking comes from a
    shortlist, so it may miss an image. Its scores are exact.
    """
    from tagrel_index.pipeline.exporting.search_results import as_table
    from tagrel_index.store.database.connection import autocommit
    from tagrel_index.store.jobs import tag_status
    from tagrel_index.store.search import searches as searching

    by_vector = (text, like, picture) != (None, None, None)
    query = searching.Query(tags, **filters)
    if not by_vector and query._replace(min_probability=None, owners_only=False) == searching.Query():
        raise click.UsageError("Give tags, --words, --text, --like, --picture or a filter.")
    if like is not None and picture:
        raise click.UsageError("Give --like or --picture, not both.")
    if box and like is None:
        raise click.UsageError("--box is a part of the image of --like. To look for a part of a file, crop it.")
    if (count and facets) or ((count or every) and limit):
        raise click.UsageError("--all and --count take no --limit, and --count no --facets.")
    if limit is None and not (every or count) and (by_vector or not facets):
        limit = COUNTED_BY_VECTOR if facets else SHOWN
    with autocommit(database()) as db:
        found = searching.find(db, _ranked(db, query._replace(like_box=box), text, like, picture), limit)
        for word in searching.unsearchable(db, query.none_of if found else [*tags, *query.none_of]):
            raise tag_status.no_model(db, word)
        if count:
            print_table(["images"], [[len(found)]], as_json)
        elif facets:
            print_table(
                ["field", "tag", "images"], searching.facets(db, query, [row.image_key for row in found]), as_json
            )
        else:
            print_table(*as_table(db, query, found), as_json)


def _ranked(db: Connection, query: Query, text: str | None, like: str | None, picture: Path | None) -> Query:
    if like is not None:
        query = query._replace(like_image=find_image(db, like).image)
    if text is not None or picture:
        from tagrel_index.features.parts.files import first_picture
        from tagrel_index.pipeline import directions

        bench = workbench()
        if text is not None:
            query = query._replace(phrase_vector=directions.of_phrase(bench, db, text))
        if picture:
            crop = first_picture(picture.read_bytes())
            vector = directions.of_picture(bench, db, crop)
            sources = directions.sources_of(db, crop, vector, directions.on_windows(bench, db, None, vector))
            query = query._replace(like_vector=vector, sources=sources)
        query = query._replace(window_weights=directions.on_windows(bench, db, query.phrase_vector, query.like_vector))
    return query


@click.command()
@click.argument("image", required=False)
@click.option("--keep", is_flag=True, help="Remove the copies of IMAGE, and give it their tags and judgments.")
@click.option("--separate", is_flag=True, help="Say for good that IMAGE is no copy of the rest of its group.")
@click.option("--undo", is_flag=True, help="With --separate: take that back.")
@click.option("--separated", is_flag=True, help="List the images that were said to be no copies.")
@json_option
def duplicates(image: str | None, keep: bool, separate: bool, undo: bool, separated: bool, as_json: bool) -> None:
    """Groups of copies: resized, re-encoded, turned or slightly cropped. With IMAGE, only its own group."""
    from tagrel_index.store.search import copies

    if keep + separate + separated > 1 or (undo and not separate) or ((keep or separate) and image is None):
        raise click.UsageError("Give IMAGE with --keep, with --separate or with --separate --undo; or --separated.")
    with database().begin() as db:
        key = None if image is None else find_image(db, image).image
        if key and keep:
            spare = copies.spare(db, key)
            copies.keep(db, key, [row.image for row in spare])
            print_table(["removed"], ([row.image] for row in spare), as_json)
            if any(row.returns for row in spare):
                say("Your own files and tables are not changed, so delete these there too, or they will return.")
        elif key and separate:
            copies.separate(db, [key], not undo)
            say(f"{key} will be compared again." if undo else f"{key} will not be grouped with those images again.")
        elif separated:
            apart = [(row.image, other) for row in copies.separated(db) for other in row.others]
            print_table(["image", "other"], (pair for pair in apart if key is None or key in pair), as_json)
        else:
            groups = copies.listed(db, key)
            print_table(["group_id", "image"], ((row.group_id, own) for row in groups for own in row.images), as_json)


COMMANDS = (search, duplicates)
