"""The pages of audits: starting one, judging its pairs, and its plot of precision against coverage."""

from dataclasses import dataclass
from functools import cached_property, partial
from math import floor

from fastapi import APIRouter, Request, Response
from sqlalchemy import Connection

from tagrel_index.store.audits import audit_records
from tagrel_index.store.catalogue import items
from tagrel_index.store.results import boxes
from tagrel_index.store.vocabulary import fields
from tagrel_index.web.api.audits import AuditId, NewAudit, known_audit
from tagrel_index.web.backend import Shared
from tagrel_index.web.card_assignment import deal
from tagrel_index.web.rendering import render, url
from tagrel_index.web.rights import Asking
from tagrel_index.web.shapes import Limit, PageNumber, Words

router = APIRouter()

FEWEST_CARDS = 3
FEWEST_ANSWERS_TO_PLOT = 10
SHOWN_ROUNDS = 10
PAIRS_PER_PAGE = 60
TARGETS = (0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.98)
ROOM_FOR_A_PROOF = 0.05
"""A target is seldom proven unless the true precision is this much above it."""


@dataclass(frozen=True)
class Plot:
    """One part's curve. It turns a coverage and a precision into SVG coordinates, from `lowest` to 1 upwards."""

    part: audit_records.Part
    curve: list[audit_records.Point]
    target: float
    left = 64
    right = 610
    top = 12
    bottom = 252

    @cached_property
    def measured(self) -> list[audit_records.Point]:
        return [point for point in self.curve if point.judged >= FEWEST_ANSWERS_TO_PLOT]

    @cached_property
    def lowest(self) -> float:
        expected, measured = (point.expected for point in self.curve), (point.estimate or 0 for point in self.measured)
        return max(floor(10 * min(self.target, *expected, *measured) - 0.2) / 10, 0)

    def x(self, coverage: float) -> float:
        return round(self.left + coverage * (self.right - self.left), 1)

    def y(self, precision: float) -> float:
        return round(self.top + (1 - precision) / (1 - self.lowest) * (self.bottom - self.top), 1)


@router.get("/audits")
def audits_page(request: Request, backend: Shared) -> Response:
    with backend.reading() as db:
        audits, asking = audit_records.listed(db), audit_records.asking(db)
        choices = {"fields": fields.listed(db), "columns": items.further_columns(db)}
        return render(request, "audits.html", audits=audits, asking=asking, **choices)


@router.get("/audit")
def audit_page(
    request: Request,
    backend: Shared,
    visitor: Asking,
    id: AuditId,
    limit: Limit = 24,
    shared: bool = False,
    tab: Words = "",
) -> Response:
    with backend.reading() as db:
        audit = known_audit(db, id)
        queue = audit_records.queue(db, id)
        # The plot stays hidden while answers are still needed, because seeing what the models expect would bias them.
        curve = [] if queue else audit_records.curve(db, id)
        parts = audit_records.parts(db, id, SHOWN_ROUNDS)
        catalogued = items.of_images(db, [pair.image_key for pair in queue])
        retry = _asking_for_less(db, audit) if audit.state == "unreachable" else None
    holder = None if shared else visitor.card_holder
    # An audit's queue is short. Each person gets half of it at most, so that a colleague has something to answer.
    hand = min(limit, max(FEWEST_CARDS, len(queue) // 2)) if holder else limit
    pairs, others = deal(backend, holder, lambda *_: queue, hand, tab)
    with backend.reading() as db:
        places = boxes.of_pairs(db, [(pair.image_key, pair.tag) for pair in pairs])
    return render(
        request,
        "audit.html",
        audit=audit,
        pairs=pairs,
        places=places,
        others=others,
        catalogued=catalogued,
        here=partial(url, "/audit", id=id, shared=shared),
        asking=bool(queue),
        parts=parts,
        retry=retry,
        plots=[
            Plot(part, own, audit.min_precision)
            for part in parts
            if part.state in ("certified", "unreachable") and (own := [p for p in curve if p.part == part.part])
        ],
    )


def _asking_for_less(db: Connection, audit: audit_records.Audit) -> NewAudit | None:
    """The same audit, at the highest target that its answers put within reach."""
    within_reach = (audit.estimate or 0) - ROOM_FOR_A_PROOF
    if not (targets := [own for own in TARGETS if own <= within_reach and own < round(audit.min_precision, 3)]):
        return None
    asked = audit_records.request_of(db, audit.audit_id)._replace(min_precision=max(targets))._asdict()
    return NewAudit(where=asked.pop("matching"), **asked)


@router.get("/certified")
def certified_page(request: Request, backend: Shared, id: AuditId, page: PageNumber = 1) -> Response:
    with backend.writing() as db:  # the rows are streamed, which takes a transaction
        audit = known_audit(db, id)
        pairs = list(audit_records.certified(db, id, PAIRS_PER_PAGE, (page - 1) * PAIRS_PER_PAGE))
        return render(
            request,
            "certified.html",
            audit=audit,
            pairs=pairs,
            places=boxes.of_pairs(db, [(pair.image_key, pair.tag) for pair in pairs]),
            catalogued=items.of_images(db, [pair.image_key for pair in pairs]),
            here=partial(url, "/certified", id=id),
            page=page,
            more=page * PAIRS_PER_PAGE < audit.pairs,
        )
