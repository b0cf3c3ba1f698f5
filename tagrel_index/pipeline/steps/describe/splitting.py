"""Storing the pages and scenes of a file as images. When it is edited, each keeps what people said of its picture."""

import hashlib
from collections import defaultdict
from collections.abc import Sequence

from sqlalchemy import Connection

from tagrel_index.features.edits import orientation_between, thumbnail
from tagrel_index.features.parts.files import Previews
from tagrel_index.pipeline.steps.describe.moving_boxes import move_boxes
from tagrel_index.store.database.connection import call
from tagrel_index.store.inputs import descriptions, parts
from tagrel_index.store.inputs.descriptions import Description
from tagrel_index.store.inputs.images import Source
from tagrel_index.store.inputs.parts import StoredPart
from tagrel_index.store.jobs import job_queue
from tagrel_index.store.search import copies

WRITTEN_AT_ONCE = 64  # previews


def store_parts(db: Connection, file: Source, found: Previews, urgent: bool) -> None:
    """Call this before the file's own description is replaced. Each new or changed part gets a job of its own."""
    parts.check_keys(db, file.id, [part.fragment for part in found.parts])
    old = parts.of_file(db, file.id)
    new = {
        part.fragment: Description(part.preview and hashlib.sha256(part.preview).digest(), part.preview, part.damage)
        for part in found.parts
    }
    if not new and found.whole:  # one picture is left, and the file stands for it again
        for part in _heirs(db, old, {"": Description(None, found.whole)}):
            parts.pass_judgments(db, part, file.id)
    ids = parts.arrange(db, file.id, _heirs(db, old, new), list(new))
    if new and not old and file.revisions and descriptions.preview(db, file.id) != found.whole:
        # Until now, reviewers saw one picture under the file's key.
        was = StoredPart(file.id, next(iter(new)), None, is_spoken_of=True)
        parts.pass_judgments(db, file.id, ids[_heirs(db, [was], new)[file.id]])

    digests = {part.id: bytes(part.digest) for part in old if part.digest}
    changed = [(ids[name], own) for name, own in new.items() if own.damage or own.digest != digests.get(ids[name])]
    for start in range(0, len(changed), WRITTEN_AT_ONCE):
        described = dict(changed[start : start + WRITTEN_AT_ONCE])
        move_boxes(db, described)
        descriptions.write(db, described)
        copies.renew(db, described)
    job_queue.enqueue(db, "describe", [part for part, _ in changed])
    if changed and not urgent:
        call(db, "_count_as_bulk")
        job_queue.put_last(db, ("survey", "match", "train"))


def _heirs(db: Connection, old: Sequence[StoredPart], new: dict[str, Description]) -> dict[int, str]:
    """The new fragment of each part that stays. The surest test comes first, and the mere place comes last."""
    heirs: dict[int, str] = {}
    free = dict(new)

    def take(part: StoredPart, fragments: Sequence[str]) -> None:
        if part.id not in heirs and (fitting := [fragment for fragment in fragments if fragment in free]):
            heirs[part.id] = part.fragment if part.fragment in fitting else fitting[0]
            del free[heirs[part.id]]

    with_digest = defaultdict(list)
    for fragment, description in new.items():
        with_digest[description.digest].append(fragment)
    for part in sorted(old, key=lambda part: not part.is_spoken_of):
        take(part, with_digest[bytes(part.digest)] if part.digest else [])
    if edited := [part for part in old if part.is_spoken_of and part.id not in heirs]:
        thumbnails = {fragment: thumbnail(own.preview) for fragment, own in free.items() if own.preview}
        for part in edited:
            if preview := descriptions.preview(db, part.id):
                before = thumbnail(preview)
                take(part, [fragment for fragment, now in thumbnails.items() if orientation_between(before, now)])
    for part in old:
        take(part, [part.fragment])
    return heirs
