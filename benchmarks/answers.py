"""What becomes of owners' values on the fashion catalogue's reference vectors, and what reading the answers costs.

python -m benchmarks.answers [DATA] [--homes FOLDER]

The owners' mistakes are simulated. Each read is timed beside the same read of the owner tags' own table.
"""

import statistics
import time

from benchmarks import main_job, served
from benchmarks.measures import share
from benchmarks.runs import print_table

BASELINE = "select * from twenty join tagrel.user_tags on image_key = key"
READS = {
    "20 rows joined to annotations": "select * from twenty join tagrel.annotations on image_key = key",
    "20 rows joined to field_values": "select * from twenty join tagrel.field_values on image_key = key",
    "one image's annotations": "select * from tagrel.annotations where image_key = (select min(key) from twenty)",
    "the best 50 for a tag": "select * from tagrel.search('{usage:casual}', max_rows => 50)",
    "the best 50 for two tags": "select * from tagrel.search('{usage:casual,season:fall}', max_rows => 50)",
    "one tag from relevance": "select * from tagrel.relevance where tag = 'season:Fall'",
    "facets of 1,000": "select * from tagrel.facets(array(select key from tagrel.images limit 1000))",
    "all suspects": "table tagrel.suspect_tags",
    "all annotations": "table tagrel.annotations",
}
MANY_JUDGMENTS = """
    delete from tagrel.judgments;
    insert into tagrel.judgments select (select min(key) from twenty), 'word ' || n, n > 9 from generate_series(1, %s) n
"""


def owners_values(service, data):
    truth, given = served.true_pairs(data), served.pairs_in(data, "collection", "tags")
    values = {(key, field): tag for key, field, tag, _ in service.sql("table tagrel.field_values")}
    suspects = {row[:2]: row[2] for row in service.sql("select image_key, tag, suggestion from tagrel.suspect_tags")}
    now = {(key, tag): values.get((key, tag.partition(":")[0])) for key, tag in given}
    replaced = [(key, value) for (key, tag), value in now.items() if value not in (tag, None)]
    return {
        "owners' values": f"{len(given):,}",
        "replaced": f"{len(replaced):,}",
        "replaced rightly": share([pair in truth for pair in replaced]),
        "lost without being a suspect": str(
            sum(value != pair[1] and pair not in suspects for pair, value in now.items())
        ),
        "suspects that are wrong": share([pair not in truth for pair in suspects]),
        "suggestions that are right": share([(key, meant) in truth for (key, _), meant in suspects.items() if meant]),
        "all values that are right": share([(key, tag) in truth for (key, _), tag in values.items()]),
    }


def milliseconds(db, query):
    def once():
        began = time.perf_counter()
        db.exec_driver_sql(f"select count(rows) from ({query}) rows").all()
        return 1000 * (time.perf_counter() - began)

    return statistics.median(once() for _ in range(7))


def main():
    arguments = served.parser_for(__doc__, ["fashion"]).parse_args()
    data = arguments.folder.resolve() / "fashion"
    with served.running(arguments.homes / "fashion-given") as service:
        given = "--tags", data / "collection-tags.csv", "--vectors", data / "collection.npz"
        main_job.timed_index(service, data / "collection", *given)
        print_table("Owners' values", ["measure", "fashion"], owners_values(service, data).items())
        with service.engine.connect() as db:
            db.exec_driver_sql("create temp table twenty as select key from tagrel.images limit 20; analyze")
            baseline = milliseconds(db, BASELINE)
            times = {name: milliseconds(db, query) for name, query in READS.items()}
            db.exec_driver_sql("set jit = on; set random_page_cost = 4")
            times["all annotations, with PostgreSQL's own settings"] = milliseconds(db, READS["all annotations"])
            db.exec_driver_sql("reset jit; reset random_page_cost")
            for count in (500, 3000):  # they are rolled back
                db.exec_driver_sql(MANY_JUDGMENTS, (count,))
                times[f"one image that has {count:,} judgments"] = milliseconds(db, READS["one image's annotations"])
        rows = [(name, f"{took:.1f}", f"{took / baseline:.0f}") for name, took in times.items()]
        print_table("Reading", ["read", "ms", "times the baseline"], rows)


if __name__ == "__main__":
    main()
