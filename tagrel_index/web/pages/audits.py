"""The pages of audits: starting one, judging its pairs, and its plot of precision against coverage."""

from dataclasses import dataclass
from functools import partial
from math import floor

from fastapi import APIRouter, Request, Response

from tagrel_index.store.audits import audit_records
from tagrel_index.store.vocabulary import fields
from tagrel_index.web.api.audits import AuditId, known_audit
from tagrel_index.web.backend import Shared
from tagrel_index.web.card_assignment import deal
from tagrel_index.web.rendering import render, url
from tagrel_index.web.rights import Asking
from tagrel_index.web.shapes import Limit

router = APIRouter()

FEWEST_CARDS = 3
FEWEST_ANSWERS_TO_PLOT = 10


@dataclass(frozen=True)
class Plot:
    """Turns a coverage and a precision into SVG coordinates. The vertical axis runs from `lowest` to 1."""

    lowest: float
    left = 48
    right = 624
    top = 12
    bottom = 252

    def x(self, coverage: float) -> float:
        return round(self.left + coverage * (self.right - self.left), 1)

    def y(self, precision: float) -> float:
        return round(self.top + (1 - precision) / (1 - self.lowest) * (self.bottom - self.top), 1)


@router.get("/audits")
def audits_page(request: Request, backend: Shared) -> Response:
    with backend.reading() as db:
        return render(request, "audits.html", audits=audit_records.listed(db), fields=fields.listed(db))


@router.get("/audit")
def audit_page(
    request: Request, backend: Shared, visitor: Asking, id: AuditId, limit: Limit = 24, shared: bool = False
) -> Response:
    with backend.reading() as db:
        audit = known_audit(db, id)
        queue = audit_records.queue(db, id)
        # The plot stays hidden while answers are still needed, because seeing what the models expect would bias them.
        curve = [] if audit.state in ("open", "outdated") else audit_records.curve(db, id)
    holder = None if shared else visitor.card_holder
    # An audit's queue is short. Each person gets half of it at most, so that a colleague has something to answer.
    hand = min(limit, max(FEWEST_CARDS, len(queue) // 2)) if holder else limit
    pairs, others = deal(backend, holder, lambda *_: queue, hand)
    measured = [point for point in curve if point.judged >= FEWEST_ANSWERS_TO_PLOT]
    precisions = [
        audit.min_precision,
        *(point.expected for point in curve),
        *(point.estimate or 0 for point in measured),
    ]
    return render(
        request,
        "audit.html",
        audit=audit,
        pairs=pairs,
        others=others,
        here=partial(url, "/audit", id=id, shared=shared),
        curve=curve,
        measured=measured,
        plot=Plot(lowest=max(floor(10 * min(precisions) - 0.2) / 10, 0)),
    )
