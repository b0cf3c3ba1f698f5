"""Simulated standing audits on real collections, in the real SQL. Answers come from the truth.

python -m benchmarks.audits [DATA] [--only fashion ...] [--runs 20] [--precision 0.9] [--uploads 20000] [--at-once 250]

Each collection is learned once. Its uploads, with their real probabilities and truth, are then drawn with replacement:
a first batch, and after it a steady stream. Half way, copies of the audit meet each kind of drift. Finished runs are
kept, so it resumes.
"""

import argparse
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
from sqlalchemy import text

from benchmarks import labelled
from benchmarks.measures import share
from benchmarks.predictions import predictions
from benchmarks.runs import MATHS, digest, print_table, remembered
from tests.service import Service

FIRST_BATCH, DRIFTED = 3_000, 2_000  # images
DRIFTS = {"every image": 1, "a third": 1 / 3}  # the share of the images whose suggestions all become wrong

# No worker runs and no image exists. So the three things through which audits see the collection are replaced, and a
# pair's `revision` carries its truth. The lots come from a seeded generator.
STAND_INS = """
    create table first_batch (image_id bigint, tag_id integer, probability real, revision bigint);
    alter table tagrel.audit_records alter seed set default md5(random()::text)::uuid;
    alter view tagrel._active_models rename to _unused;
    create table tagrel._active_models (tag_id integer primary key, model_id integer, field text, name text);
    create or replace function tagrel._choices_for(audit tagrel.audit_records) returns table (
        image_id bigint, tag_id integer, field text, probability real, revision bigint, is_suggestion boolean
    ) language sql stable as '
        select image_id, tag_id, field, probability, revision, true
        from public.first_batch join tagrel._active_models using (tag_id)';
    create or replace view tagrel._audit_pairs as
    select *, '' as image_key, '' as name, '' as tag, false as lost, answer as answer_now from tagrel.audit_pairs
"""
GIVEN = (
    "unnest(cast(:images as bigint[]), cast(:tags as integer[]), cast(:probability as real[]), cast(:true as int[]))"
)
ANSWER = """
    update tagrel.audit_pairs set answer = revision = 1
    where (audit_id, listing, image_id, tag_id) in (
        select audit_id, listing, image_id, tag_id from tagrel._audit_questions_due)
"""
WEIGH = "select tagrel._weigh_list(audit_id, listing) from tagrel.audit_lists where outcome = 'open'"
RESULT = """
    select count(answer) as judged, count(*) filter (where is_certified) as pairs,
        count(*) filter (where is_certified and revision = 0) as wrong, bool_or(state = 'refused') is true as alarm
    from tagrel.audit_pairs p join (select listing, state, step from tagrel._audit_lists offset 0) l using (listing),
        lateral (select state = 'certified' and p.step <= l.step and answer is not false) own (is_certified)
    where image_id >= :first
"""


class Stream:
    def __init__(self, db, predicted, precision, seed):
        self.db, self.predicted, self.precision, self.rng = db, predicted, precision, np.random.default_rng(seed)

    def draw(self, first, count, drifted=0):
        rows = self.rng.integers(len(self.predicted.truth), size=count)
        images, tags = np.nonzero(self.predicted.annotated[rows])
        true = self.predicted.truth[rows[images], tags] & (self.rng.random(count) >= drifted)[images]
        probability = self.predicted.probability[rows[images], tags]
        return {"images": first + images, "tags": tags, "probability": probability, "true": true.astype(int)}

    def insert(self, statement, pairs):
        arrays = {name: "{" + ",".join(map(str, column.tolist())) + "}" for name, column in pairs.items()}
        self.db.execute(text(statement), arrays)

    def answer(self):
        while self.db.execute(text(ANSWER)).rowcount:
            self.db.execute(text(WEIGH))

    def result(self, first):
        return self.db.execute(text(RESULT), {"first": first}).one()._asdict()

    def in_hindsight(self, drawn):
        """The most pairs that any one threshold would have passed at the target."""
        probability, true = (np.concatenate([pairs[name] for pairs in drawn]) for name in ("probability", "true"))
        order = np.argsort(-probability)
        passed = np.arange(1, len(order) + 1)
        is_threshold = np.append(np.diff(probability[order]) < 0, True)
        return int(passed[is_threshold & (np.cumsum(true[order]) >= self.precision * passed)].max(initial=0))

    def begin(self):
        self.db.execute(
            text("truncate first_batch, tagrel.audit_records, tagrel.audit_pairs, tagrel.audit_questions cascade")
        )
        self.db.execute(text("select setseed(:seed)"), {"seed": self.rng.random()})
        pairs = self.draw(0, FIRST_BATCH)
        self.insert(f"insert into first_batch select * from {GIVEN}", pairs)
        self.db.execute(text("select tagrel.start_audit(:precision, standing => true)"), {"precision": self.precision})
        self.answer()
        return self.result(0) | {"best": self.in_hindsight([pairs])}

    def upload(self, first, count, at_once, drifted=0):
        drawn = [self.draw(start, at_once, drifted) for start in range(first, first + count, at_once)]
        for pairs in drawn:
            self.insert(f"insert into tagrel.audit_arrivals select id, g.* from tagrel.audit_records, {GIVEN} g", pairs)
            self.db.execute(text("select tagrel._open_round(a, false) from tagrel.audit_records a"))
            self.answer()
            if not drifted:  # A drift is rolled back.
                self.db.commit()
        return drawn


def run(db, predicted, precision, uploads, at_once, seed):
    stream, half = Stream(db, predicted, precision, seed), uploads // 2
    found = {"first": stream.begin()}
    drawn = stream.upload(FIRST_BATCH, half, at_once)
    found["half"] = stream.result(FIRST_BATCH) | {"best": stream.in_hindsight(drawn)}
    for name, drifted in DRIFTS.items():
        stream.upload(FIRST_BATCH + half, DRIFTED, at_once, drifted)
        found[name], found[f"{name}, later"] = stream.result(FIRST_BATCH + half), stream.result(FIRST_BATCH)
        db.rollback()
    drawn += stream.upload(FIRST_BATCH + half, half, at_once)
    found["whole"] = stream.result(FIRST_BATCH) | {"best": stream.in_hindsight(drawn)}
    db.commit()
    return found


def figures(runs, precision, uploads):
    def mean(stage, figure):
        return np.mean([run[stage][figure] for run in runs])

    def held(*stages):
        return share([all(run[at]["wrong"] <= (1 - precision) * run[at]["pairs"] for at in stages) for run in runs])

    def kept(stage):
        return mean(stage, "pairs") / max(mean(stage, "best"), 1)

    thousands = uploads / 2 / 1000
    later_judgments = mean("whole", "judged") - mean("half", "judged")
    found = {
        "first batch: the claim held": held("first"),
        "first batch: certified some": share([run["first"]["pairs"] > 0 for run in runs]),
        "first batch: share of the best": kept("first"),
        "first batch: judgments": f"{mean('first', 'judged'):.0f}",
        "steady: the claim held": held("half", "whole"),
        "steady: share of the best, half way": kept("half"),
        "steady: share of the best, at the end": kept("whole"),
        "steady: judgments per 1,000, first half": f"{mean('half', 'judged') / thousands:.0f}",
        "steady: judgments per 1,000, second half": f"{later_judgments / thousands:.0f}",
        "steady: false alarms": mean("whole", "alarm"),
    }
    for name in DRIFTS:
        found[f"{name} drifts: the claim held"] = held(f"{name}, later")
        found[f"{name} drifts: alarm"] = mean(name, "alarm")
        found[f"{name} drifts: certified none"] = share([run[name]["pairs"] == 0 for run in runs])
    return found


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", nargs="?", type=Path, default=labelled.DEFAULT_FOLDER)
    parser.add_argument("--only", nargs="+", choices=labelled.NAMES, default=labelled.NAMES)
    parser.add_argument("--runs", type=int, default=20)
    parser.add_argument("--precision", type=float, default=0.9)
    parser.add_argument("--uploads", type=int, default=20_000)
    parser.add_argument(
        "--at-once", type=int, default=250, help="how many uploads come between two visits of a reviewer"
    )
    asked = parser.parse_args()
    key, found = digest("benchmarks/audits.py", "migrations/*/*/audits/5[678]_*.sql", *MATHS), {}
    with tempfile.TemporaryDirectory() as home, Service(Path(home)) as service:
        service.run("db", "start")
        service.sql(STAND_INS)
        for name in asked.only:
            predicted, fields = predictions(name, folder=asked.folder), labelled.load(asked.folder, name).fields
            field_of = {tag: str(number) for number, field in enumerate(fields) for tag in field}
            tags = range(predicted.truth.shape[1])
            service.sql(
                """
                truncate tagrel._active_models;
                insert into tagrel._active_models
                select tag, tag, field from unnest(:tags, cast(:fields as text[])) t (tag, field)
                """,
                tags=list(tags),
                fields=[field_of.get(tag) for tag in tags],
            )
            with service.engine.connect() as db:
                db.execute(text("set synchronous_commit = off"))
                measure = partial(run, db, predicted, asked.precision, asked.uploads, asked.at_once)
                label = f"{name} at {asked.precision}, {asked.uploads} uploads, {asked.at_once} at once, run"
                runs = [remembered(f"{label} {seed}", key, partial(measure, seed)) for seed in range(asked.runs)]
            found[name] = figures(runs, asked.precision, asked.uploads)
    rows = [[figure, *(own[figure] for own in found.values())] for figure in found[name]]
    print_table(f"{asked.runs} simulated audits at {asked.precision}", ["measure", *found], rows)


if __name__ == "__main__":
    main()
