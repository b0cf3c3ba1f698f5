"""What is missing, as one HTML page that needs no server and no other file."""

import base64
import shlex
from collections.abc import Sequence
from datetime import date
from importlib.resources import files

from sqlalchemy import Connection

from tagrel_index.pipeline.questions.gaps import SHOWN_GROUPS, SHOWN_VALUES, Gaps
from tagrel_index.store.catalogue import coverage, items
from tagrel_index.store.inputs import descriptions
from tagrel_index.web.rendering import fill


def html_report(db: Connection, gaps: Gaps, by: Sequence[str], matching: Sequence[str]) -> str:
    """`by` names the columns whose coverage is shown."""
    groups = gaps.groups[:SHOWN_GROUPS]
    keys = [key for gap in groups for key in gap.examples]
    previews = descriptions.previews(db, keys)
    where = [word for condition in matching for word in ("--where", condition)]
    return fill(
        "gaps_report.html",
        gaps=gaps,
        shown_groups=SHOWN_GROUPS,
        coverage=coverage.counted(db, coverage.places_of(db, by), matching, SHOWN_VALUES),
        catalogued=items.of_images(db, keys),
        pictures={key: _as_address(previews.get(key)) for key in keys},
        commands={
            gap.group: shlex.join(["tagrel", "gaps", "name", gap.group, next(iter(gap.names), "TERM"), *where])
            for gap in groups
        },
        where=matching,
        today=date.today(),
        style=files(__package__).joinpath("static/app.css").read_text(encoding="utf-8"),
    )


def _as_address(preview: memoryview | None) -> str | None:
    return f"data:image/jpeg;base64,{base64.b64encode(preview).decode()}" if preview else None
