"""What finished audits add to the time of a judgment, on simulated vectors.

python -m benchmarks.audit_cost
"""

import statistics
import tempfile
import time
from pathlib import Path

from sqlalchemy import text

from tests.service import Service, subjects

AUDITS, ROUNDS = 10, 60
JUDGE = text("insert into tagrel.judgments values (:key, 'dog', true)")
ANSWER = "insert into tagrel.judgments select distinct image_key, tag, image_key ^@ tag from tagrel.audit_queue"


def seconds(db, key):
    started = time.perf_counter()
    db.execute(JUDGE, {"key": key})
    taken = time.perf_counter() - started
    db.rollback()
    return taken


def main():
    with tempfile.TemporaryDirectory() as home, Service(Path(home)) as plain:
        plain.run("db", "start")
        plain.add_vectors(subjects(each=500, tagged=100))
        plain.settle()
        with plain.copy("audited") as audited:
            for _ in range(AUDITS):
                audited.sql("select tagrel.start_audit(0.9)")
                while audited.sql(ANSWER):
                    pass
            with plain.engine.connect() as without, audited.engine.connect() as beside:
                times = [[seconds(db, f"dog/{100 + number}") for db in (without, beside)] for number in range(ROUNDS)]
    before, after = (1000 * statistics.median(own) for own in zip(*times, strict=True))
    print(f"A judgment takes {before:.2f} ms, and {after:.2f} ms after {AUDITS} audits: {after / before:.2f} times.")


if __name__ == "__main__":
    main()
