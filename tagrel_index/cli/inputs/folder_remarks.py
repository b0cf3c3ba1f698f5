"""Saying what came of importing a folder."""

from __future__ import annotations

import shlex
from typing import TYPE_CHECKING

from tagrel_index.cli.inputs.removals import removal_remarks
from tagrel_index.cli.output import counted

if TYPE_CHECKING:
    from collections import Counter

    from tagrel_index.pipeline.importing.folder import FolderReport
    from tagrel_index.store.inputs.roots import Choices

SHOWN_KINDS = 8
SHOWN_PLACES = 3


def folder_remark(report: FolderReport) -> str:
    remarks = [f"Images in {report.name}: {counted(report.counts)}."]
    if report.skipped:
        remarks[0] += f" {skipped_remark(report.skipped, report.other_kinds)}"
    if (report.counts["missing"] or report.counts["excluded"]) and not report.doubtful:
        remarks[0] += f" --prune removes the {'missing' if report.counts['missing'] else 'excluded'} ones."
    if report.offline:
        more = len(report.offline) - SHOWN_PLACES
        places = ", ".join(report.offline[:SHOWN_PLACES]) + (f" and {more:,} more" if more > 0 else "")
        remarks.append(
            f"Empty or out of reach: {places}. Its disk may not be mounted, so its images are kept. "
            "If they are gone for good, delete the folder or link, and --prune will remove them."
        )
    if report.catalogued:
        remarks.append(
            f"New images that the catalogue names, and that got its titles and terms: {report.catalogued:,}."
        )
    if flags := as_flags(report.choices):
        remarks.append(f"Remembered for {report.name}: {flags}")
    remarks += removal_remarks(report.removals)
    if doubtful := report.doubtful:
        remarks.append(
            f"Removing {len(doubtful.keys):,} images would delete {doubtful.judgments:,} judgments "
            f"on {doubtful.judged_images:,} of them."
        )
    return "\n".join(remarks)


def as_flags(chosen: Choices) -> str:
    """A folder's choices as one would type them. It is empty for the defaults."""
    switches = {"--no-keywords": not chosen.keywords, "--folder-tags": chosen.folder_tags, "--copy": chosen.copy}
    texts = [("--exclude", pattern) for pattern in chosen.exclude]
    texts += [("--encoding", chosen.encoding or ""), ("--list-separator", chosen.list_separator or "")]
    given = [f"{flag} {shlex.quote(text)}" for flag, text in texts if text]
    return " ".join(given + [flag for flag, is_on in switches.items() if is_on])


def skipped_remark(skipped: Counter[str], other_kinds: Counter[str]) -> str:
    """Such as "Skipped: 2 hidden and system files, 11 other files (8 .mp4, 3 .psd)."."""
    from tagrel_index.formats.folders import OTHER_FILES

    kinds = counted(dict(other_kinds.most_common(SHOWN_KINDS))) + (", ..." if len(other_kinds) > SHOWN_KINDS else "")
    reasons = {f"{reason} ({kinds})" if reason == OTHER_FILES else reason: count for reason, count in skipped.items()}
    return f"Skipped: {counted(reasons)}."
