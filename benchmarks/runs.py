"""Keeping the figures of each finished run in the temporary folder, so that a long benchmark resumes."""

import hashlib
import json
import sys
import tempfile
import time
from pathlib import Path

ROOT = Path(__file__).parent.parent
MATHS = [f"tagrel_index/{package}/**/*.py" for package in ("learning", "evidence", "scoring", "annotation")]


def digest(*patterns):
    """Of the source files that match. A figure is kept under it, so a change to them has it measured again."""
    files = sorted(path for pattern in patterns for path in ROOT.glob(pattern))
    return hashlib.sha256(b"".join(path.read_bytes() for path in files)).hexdigest()


def remembered(label, key, measure):
    """`measure()`, which gives JSON-able figures, unless they are kept under this label and key."""
    name = hashlib.sha256(repr((label, key)).encode()).hexdigest()[:16]
    path = Path(tempfile.gettempdir()) / "tagrel-benchmarks" / f"{name}.json"
    if not path.exists():
        print(label, end=" ... ", file=sys.stderr, flush=True)
        started, figures = time.process_time(), measure()
        path.parent.mkdir(exist_ok=True)
        with tempfile.NamedTemporaryFile("w", dir=path.parent, delete=False) as file:
            json.dump(figures, file, default=float)
        Path(file.name).replace(path)
        print(f"{time.process_time() - started:.0f} s", file=sys.stderr, flush=True)
    return json.loads(path.read_text())


def print_table(title, header, rows):
    """As Markdown. Numbers get three decimals, and a missing one is left blank."""

    def cell(value):
        return value if isinstance(value, str) else "" if value != value else f"{value:.3f}"

    print(f"\n{title}\n\n| {' | '.join(header)} |\n|{'---|' * len(header)}")
    for row in rows:
        print(f"| {' | '.join(map(cell, row))} |", flush=True)
