"""Simulated audits of all suggestions on four real collections, in the real SQL. Answers come from the truth.

python -m benchmarks.audits [DATA] [--only fashion ...] [--homes FOLDER] [--audits 200] [--precision 0.9]

The collections are indexed as in benchmarks.served. MIRFLICKR is audited on the concepts that have a truth. Each audit
is rolled back, and finished ones are kept, so it resumes.
"""

from functools import partial

import numpy as np
from sqlalchemy import text

from benchmarks import labelled, served
from benchmarks.measures import share
from benchmarks.runs import MATHS, digest, print_table, remembered

AT_ONCE = 20
ANSWER = """
    insert into tagrel.judgments (image_key, tag, relevant)
    select image_key, tag, (image_key, tag) in (table truth) from tagrel.audit_queue
"""
SUGGESTIONS = "select probability, (image_key, tag) in (table truth) from tagrel._audit_pairs"
RESULT = """
    select judged, count(image_key) as pairs, avg(((image_key, tag) in (table truth))::integer)::float8 as precision
    from (select judged from tagrel.audits) a left join tagrel.certified on true group by judged
"""


def prepare(db, truth):
    keys, tags = map(list, zip(*truth, strict=True))
    db.execute(
        text("create temporary table truth as select * from unnest(:keys, :tags) t (key, tag)"),
        {"keys": keys, "tags": tags},
    )
    db.execute(text("select tagrel.block_tag(tag) from tagrel._active_models where tag not in (select tag from truth)"))


def in_hindsight(db, precision):
    """The number of suggestions, their precision, and the most that any threshold could pass at the target."""
    with db.begin_nested() as trial:
        db.execute(text("select tagrel.start_audit(:precision)"), {"precision": precision})
        probability, true = np.array(db.execute(text(SUGGESTIONS + " order by 1 desc")).all()).T
        trial.rollback()
    passed = np.arange(1, len(true) + 1)
    is_threshold = np.append(probability[1:] < probability[:-1], True)
    return len(true), true.mean(), passed[is_threshold & (np.cumsum(true) >= precision * passed)].max(initial=0)


def audit(db, precision):
    with db.begin_nested() as trial:
        db.execute(text("select tagrel.start_audit(:precision)"), {"precision": precision})
        while db.execute(text(ANSWER)).rowcount:
            pass
        result = db.execute(text(RESULT)).one()._asdict()
        trial.rollback()
    return result


def several(db, precision):
    results = [audit(db, precision) for _ in range(AT_ONCE)]
    db.commit()  # so that the rolled-back rows can be cleared away
    return results


def main():
    parser = served.parser_for(__doc__, labelled.NAMES)
    parser.add_argument("--audits", type=int, default=200)
    parser.add_argument("--precision", type=float, default=0.9)
    arguments = parser.parse_args()
    target, rows = arguments.precision, []
    key = digest("benchmarks/audits.py", "migrations/*/5[67]_*.sql", *MATHS)
    for name in arguments.only:
        data = arguments.folder.resolve() / name
        with (
            served.indexed(data, arguments.homes) as original,
            original.copy("audited") as service,
            service.engine.connect() as db,
        ):
            prepare(db, served.true_pairs(data))
            suggestions, overall, best = in_hindsight(db, target)
            labels = (f"{name} at {target}, audits from {first}" for first in range(0, arguments.audits, AT_ONCE))
            runs = [run for label in labels for run in remembered(label, key, partial(several, db, target))]
        held = share([not run["pairs"] or run["precision"] >= target for run in runs])
        judged, pairs = (np.mean([run[figure] for run in runs]) for figure in ("judged", "pairs"))
        certified = share([run["pairs"] > 0 for run in runs])
        rows.append(
            [name, f"{suggestions:,}", overall, f"{best:,}", certified, held, f"{judged:.0f}", pairs / max(best, 1)]
        )
    header = ["suggestions", "their precision", "best in hindsight", "certified some", "the claim held", "judgments"]
    print_table(f"{len(runs)} audits at {target}", ["collection", *header, "share of the best"], rows)


if __name__ == "__main__":
    main()
