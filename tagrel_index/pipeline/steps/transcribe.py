"""The transcribe step: store the words in some pictures. 28_readings.sql says when it runs."""

import time
from collections.abc import Sequence

from sqlalchemy import Connection

from tagrel_index.errors import InputError
from tagrel_index.features.decoding import decode
from tagrel_index.features.parts.files import PREVIEW_SIZE
from tagrel_index.features.reading_gate import MANY_LINES, Effort, can_tell, efforts
from tagrel_index.features.recognition import close_side, recognise
from tagrel_index.limits import MAX_TEXT_CHARACTERS
from tagrel_index.pipeline.caches.workbench import Workbench
from tagrel_index.pipeline.steps.describe.originals import Originals
from tagrel_index.pipeline.steps.describe.step import give_up_or_wait
from tagrel_index.store.database import stored_settings
from tagrel_index.store.database.connection import autocommit
from tagrel_index.store.inputs import descriptions, feature_sets, images, readings, vectors
from tagrel_index.store.inputs.images import Source
from tagrel_index.store.inputs.readings import Reading, Unread
from tagrel_index.store.jobs.job_queue import Batch

SECONDS_PER_BATCH = 2
"""After so long a batch begins no further picture, so that its worker is soon free for any other work."""
FEW_WORDS = 20
"""A PDF's page with fewer words of its own may be a scan, on which a program has stamped a line."""


def transcribe(bench: Workbench, batch: Batch) -> None:
    read: dict[int, Reading] = {}
    errors: dict[int, InputError] = {}
    left: list[int] = []
    deadline = time.monotonic() + SECONDS_PER_BATCH
    with autocommit(bench.engine) as db, Originals(db) as originals:
        setting = stored_settings.read(db).reading
        due = {} if setting == "off" else {own.image_id: own for own in readings.unread(db, batch.subjects)}
        worth = dict.fromkeys(due, Effort.CLOSE) if setting == "all" else _worth(bench, db, list(due))
        sources = {source.id: source for source in images.sources(db, due)}
        for place, (image, source) in enumerate(sources.items()):
            if place and time.monotonic() > deadline:
                left.append(image)
                continue
            try:
                if reading := _read(db, originals, source, due[image], worth.get(image)):
                    read[image] = reading
            except InputError as error:
                errors[image] = type(error)(f"its words were not read: {error}")
    with batch.result() as db:
        batch.put_back(db, left)
        held = descriptions.hold(db, read.keys() | errors.keys())
        batch.await_locks(db, held.locked)
        # A picture that has been replaced meanwhile has a new job.
        same = {now.id for now in images.sources(db, held.ours) if now.digest == sources[now.id].digest}
        for image in errors.keys() & same:
            give_up_or_wait(db, batch, image, errors[image])
        readings.write(db, {image: reading for image, reading in read.items() if image in same})


def _worth(bench: Workbench, db: Connection, image_ids: Sequence[int]) -> dict[int, Effort]:
    """What each vector says. There is no entry where the features have no text model."""
    stored = feature_sets.newest(db)
    features = bench.features(stored) if stored and image_ids else None
    if not (stored and features and can_tell(features)):
        return {}
    ids, matrix = vectors.read(db, stored, image_ids)
    return dict(zip(ids.tolist(), efforts(features, matrix), strict=True)) if len(ids) else {}


def _read(db: Connection, originals: Originals, source: Source, known: Unread, effort: Effort | None) -> Reading | None:
    """None if what is stored of the image stands."""
    if effort is not None and (known.seems_pdf or source.fragment.startswith("page=")):
        effort = Effort.CLOSE
    opens_file = known.seems_pdf or (effort is Effort.CLOSE and known.method != "close")
    own = _storable(originals.text(source)) if opens_file else ""
    if len(own.split()) >= FEW_WORDS or not effort:
        return Reading(own, "own") if own or known.method == "own" else None
    if known.method == "close" or (known.method == "glance" and effort is Effort.GLANCE):
        return None

    preview = decode(descriptions.preview(db, source.id) or b"")
    if effort is Effort.GLANCE:
        lines = recognise(preview)
        if len(lines) < MANY_LINES or max(preview.size) < PREVIEW_SIZE:
            return Reading(_storable("\n".join(lines)), "glance")
    seen = _storable("\n".join(recognise(originals.picture(source, close_side(*preview.size)))))
    # Recognition errs, so it displaces a page's own words only if it has found far more.
    return Reading(own, "own") if own and len(seen) < 2 * len(own) else Reading(seen, "close")


def _storable(text: str) -> str:
    """Without blank lines, and without the control characters and broken surrogates that a PDF's fonts may give."""
    lines = ("".join(filter(str.isprintable, " ".join(line.split()))) for line in text.splitlines())
    text = "\n".join(filter(None, lines))
    if len(text) > MAX_TEXT_CHARACTERS:
        raise InputError(f"it has {len(text):,} characters of text; the limit is {MAX_TEXT_CHARACTERS:,}")
    return text
