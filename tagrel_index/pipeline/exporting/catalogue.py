"""The user's own sheet, with further columns for the terms that were approved or certified."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import IO, Literal

from sqlalchemy import Connection

from tagrel_index.errors import InputError
from tagrel_index.formats.catalogue.columns import RESULT_HEADERS, unique_names
from tagrel_index.formats.catalogue.reading import USUAL_MARK
from tagrel_index.formats.catalogue.writing import joined, write_csv, write_xlsx
from tagrel_index.store.catalogue import approvals, sheets
from tagrel_index.store.catalogue.approvals import Approval
from tagrel_index.store.database.connection import lock

Form = Literal["csv", "xlsx"]
UNKNOWN = "unknown"


def export_catalogue(db: Connection, stream: IO[bytes], form: Form) -> Counter[str]:
    """Returns how many terms were approved, and how many certified. An item's stand on its first row."""
    lock(db, "catalogue", shared=True)  # so that the header and the rows are of one import
    if not (layout := sheets.layout(db)).columns:
        raise InputError("there is no catalogue to give back; import one with `tagrel import catalogue`")
    approved, own_ids = approvals.listed(db), sheets.ids_beside_labels(db)
    of_item = defaultdict(list)
    for row in approved:
        of_item[row.item].append((row.label, row.term_id or own_ids.get(row.tag, ""), _proposer(row), _approver(row)))
    mark = layout.list_separator if len(layout.list_separator) == 1 else USUAL_MARK
    width = len(layout.columns)

    def rows() -> Iterator[list[str]]:
        for line, item, cells in sheets.every_row(db):
            if line == layout.header_line:
                added = unique_names([*(column.header for column in layout.columns), *RESULT_HEADERS])[width:]
            elif item is None:
                yield cells
                continue
            else:
                lists = zip(*of_item.pop(item, [[""] * len(RESULT_HEADERS)]), strict=True)
                added = [joined(parts, mark) if any(parts) else "" for parts in lists]
            # Only a row that was skipped as bad has filled cells beyond the header.
            yield [*cells[:width], *[""] * (width - len(cells)), *added, *filter(None, cells[width:])]

    if form == "xlsx":
        write_xlsx(rows(), stream)
    else:
        write_csv(rows(), stream, layout.separator, layout.has_bom)
    return Counter("approved" if row.reviewers else "certified" for row in approved)


def _proposer(row: Approval) -> str:
    first_reviewer = next(iter(row.reviewers), None)
    return {"model": "tagrel", "owner": "owner tag", "reviewer": first_reviewer, None: None}[row.proposed_by] or UNKNOWN


def _approver(row: Approval) -> str:
    if row.min_precision and not row.reviewers:
        return f"audit {row.audit_id} at {100 * row.min_precision:g}%"
    return " & ".join(dict.fromkeys(reviewer or UNKNOWN for reviewer in row.reviewers))
