"""The closing summary of `tagrel index`: what was learned, why not, and what to try next."""

import json
import shlex

import click
from sqlalchemy import Connection

from tagrel_index.cli.output import counted, harmless
from tagrel_index.cli.session import settings
from tagrel_index.store.database import stored_settings
from tagrel_index.store.inputs import captions
from tagrel_index.store.jobs import failures, status, tag_status
from tagrel_index.store.models import model_versions, tagging
from tagrel_index.store.results import annotations, suspect_tags
from tagrel_index.store.vocabulary import fields

SHOWN_FAILURES = 5
SHOWN_WORDS = 4


def summarise(db: Connection, folder: str, mark: int, seconds: float, as_json: bool) -> None:
    now, given = status.read(db, settings()), annotations.overview(db, f"{folder}/")
    facts = {
        "images": now.images,
        "tags": now.tags,
        "trained": model_versions.tags_trained_since(db, mark),
        "annotations": given.annotations,
        "annotated_images": given.annotated_images,
        "suspects": (suspects := suspect_tags.count(db)),
        "failures": now.failures,
        "seconds": round(seconds, 1),
    }
    if as_json:
        click.echo(json.dumps(facts))
        return
    lines = [
        f"Images       {counted(now.images)}",
        f"Tags         {counted(now.tags)} ({facts['trained']:,} trained in this run)",
        f"Annotations  {facts['annotations']:,} on {facts['annotated_images']:,} images",
        f"Suspects     {suspects:,} owner tag{'s' * (suspects != 1)} that the picture does not support",
        *_how_it_is_tagged(db),
        *_proposed(db),
        f"Time         {seconds:.0f} s",
    ]
    if now.failures:
        lines += ["", f"Failed: {now.failures:,} (`tagrel failures` lists them all)"]
        lines += [
            f"  {row.image_key or row.tag or row.kind}: {row.error}" for row in failures.listed(db, SHOWN_FAILURES)
        ]
    if now.images.get("waiting"):
        lines += ["", "Waiting images have no vector yet. Give them theirs with --vectors."]
    if not now.tags.get("ready"):
        lines += ["", _why_nothing_was_learned(db, now.tags)]
    click.echo(harmless("\n".join(lines + _next_steps(given.commonest_tag, given.some_image, suspects))))


def _how_it_is_tagged(db: Connection) -> list[str]:
    found = fields.listed(db)
    lines = [f"Field        {row.field}: {len(row.tags):,} values, {row.origin}" for row in found]
    if any(row.origin == "recognised" for row in found):
        lines.append("             An image gets one value of a field at most. `tagrel fields remove NAME` undoes one.")
    for estimate in tagging.listed(db):
        subject = estimate.field or ("other tags" if found else "all tags")
        lines.append(f"Tagging      {subject}: {estimate.in_words()}")
    return lines


def _proposed(db: Connection) -> list[str]:
    words = ", ".join(row.tag for row in captions.proposed_tags(db, SHOWN_WORDS))
    return [f"Proposed     words of the captions, such as {words}. See `tagrel tags proposed`."] if words else []


def _why_nothing_was_learned(db: Connection, states: dict[str, int]) -> str:
    least = stored_settings.read(db).min_examples
    best = sorted(tag_status.every(db), key=lambda row: -row.examples)
    if best and best[0].examples >= least:
        cause = f"{best[0].tag!r} has the most examples, but {best[0].reason}"
    elif best and best[0].examples:
        cause = f"no tag has {least} examples yet ({best[0].tag!r} has {best[0].examples})"
    else:
        cause = "the images have no owner tags, captions, clicks or search results"
    by_name = " The annotations rest on tag names alone." if states.get("name_only") else ""
    return (
        f"Nothing was learned from the collection: {cause}.{by_name}\n"
        f"Give at least {least} images a tag, as keywords or with --tags FILE (image,tag), and run this again."
    )


def _next_steps(tag: str | None, image: str | None, suspects: int) -> list[str]:
    if tag is None:
        return []
    steps = [
        f"search {shlex.quote(tag)}",
        image and f"show {shlex.quote(image)}",
        suspects and "suspects",
        'sql "select * from tagrel.annotations limit 20"',
        "up    # then review and correct, by the link that it prints",
    ]
    return ["", "Try next:", *(f"  tagrel {step}" for step in steps if step)]
