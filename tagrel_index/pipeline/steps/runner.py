"""Running the next batch of jobs, and deciding what an error means for it."""

import logging
import time
from collections.abc import Callable
from contextlib import suppress

from tagrel_index.errors import SetupError, TagrelError
from tagrel_index.pipeline.caches.workbench import Workbench
from tagrel_index.pipeline.steps.describe.step import describe, redescribe
from tagrel_index.pipeline.steps.follow import compare, follow
from tagrel_index.pipeline.steps.forget import forget
from tagrel_index.pipeline.steps.likeness import link, sketch
from tagrel_index.pipeline.steps.match import match
from tagrel_index.pipeline.steps.name import name
from tagrel_index.pipeline.steps.phrases import read
from tagrel_index.pipeline.steps.recheck import recheck
from tagrel_index.pipeline.steps.release import release
from tagrel_index.pipeline.steps.report import report
from tagrel_index.pipeline.steps.score.annotate import annotate
from tagrel_index.pipeline.steps.score.rescore import rescore
from tagrel_index.pipeline.steps.score.step import score
from tagrel_index.pipeline.steps.survey.step import survey
from tagrel_index.pipeline.steps.train.step import train
from tagrel_index.pipeline.steps.transcribe import transcribe
from tagrel_index.store.database.connection import DATABASE_ERRORS, explain, is_disk_full, is_outage
from tagrel_index.store.jobs import job_queue

log = logging.getLogger(__name__)

STEPS: dict[str, Callable[[Workbench, job_queue.Batch], None]] = {
    step.__name__: step
    for steps in (
        (describe, redescribe, score, sketch, link, match, forget),
        (survey, name, train, release, rescore, annotate, read),
        (follow, compare, recheck, report, transcribe),
    )
    for step in steps
}


def run_next(bench: Workbench, worker: str) -> bool:
    """Claim and run one batch; False if there was none. A database outage is raised, and the lease runs out."""
    batch = job_queue.claim(bench.engine, worker)
    if batch is None:
        return False
    started = time.monotonic()
    facts: dict[str, object] = {"kind": batch.kind, "jobs": len(batch.subjects)}
    with suppress(job_queue.LeaseLostError):
        try:
            STEPS[batch.kind](bench, batch)
        except job_queue.LeaseLostError:
            log.info("dropped a late or cancelled result", extra=facts)
        except Exception as error:
            if is_outage(error):
                raise
            _handle(batch, error, facts)
        else:
            log.info("finished", extra={**facts, "seconds": round(time.monotonic() - started, 3)})
    return True


def _handle(batch: job_queue.Batch, error: Exception, facts: dict[str, object]) -> None:
    """What the machine lacks is waited for. Anything else costs the batch an attempt."""
    cause = explain(error) if isinstance(error, DATABASE_ERRORS) else f"{type(error).__name__}: {error}"
    if is_disk_full(error):
        error = SetupError(f"a disk is full ({cause}). Make room on it, and the work goes on.")
    if isinstance(error, SetupError):
        log.info("waiting for set-up: %s", error, extra=facts)
        batch.await_setup(str(error))
    else:
        known = isinstance(error, (TagrelError, *DATABASE_ERRORS))
        log.warning("a batch failed: %s", cause, extra=facts, exc_info=not known)
        batch.retry(cause)
