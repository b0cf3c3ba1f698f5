"""What an attached table costs its application, beside the same table bare. Prints Markdown.

python -m benchmarks.guest [cost_of_writes] [backfill] [feed] [connections]

Times are the server's processor time for each row, which a busy machine hardly changes.
"""

import statistics
import sys
import tempfile
import time
from pathlib import Path

import psutil

from tagrel_index.store.database.connection import call, value
from tests.service import Service, eventually, products, subjects

ROWS = 20_000
FEED_IMAGES = 4500
TABLE = """
    create table {name} (id bigint primary key, path text, tags text[], likes integer);
    insert into {name} select n, null, '{{dog,sea}}' from generate_series(1, 2000) n
"""
WRITES = {
    "insert": "insert into {name} values (%s + 1e6, '/a.jpg', '{{dog,sea}}')",
    "retag": "update {name} set tags = '{{cat,sea}}' where id = %s + 1000000",
    "update another column": "update {name} set likes = 1 where id = %s + 1000000",
    "delete": "delete from {name} where id = %s + 1000000",
}
MODES = ("bare", "light", "immediate")


def processor_seconds(pid):
    return int(Path(f"/proc/{pid}/schedstat").read_text().split()[0]) / 1e9


def cost_of_writes(service, rounds=5, each=400):
    """Each write is a transaction of its own, and the three tables take turns."""
    connection = service.engine.raw_connection().driver_connection
    connection.autocommit = True
    cursor = connection.cursor()
    cursor.execute("set synchronous_commit = off")
    pid = connection.get_backend_pid()
    for mode in MODES:
        cursor.execute(TABLE.format(name=mode))
        if mode != "bare":
            sql = "select tagrel.attach(%s, 'id', 'path', tags_column => 'tags', key_prefix => %s, mode => %s)"
            cursor.execute(sql, (mode, mode, mode))
    print("| one row in a transaction | bare | light adds | immediate adds |\n|---|---|---|---|")
    for write, statement in WRITES.items():
        times = {mode: [] for mode in MODES}
        for first in range(0, rounds * each, each):
            for mode in MODES:
                started = processor_seconds(pid)
                for key in range(first, first + each):
                    cursor.execute(statement.format(name=mode), (key,))
                times[mode].append(1000 * (processor_seconds(pid) - started) / each)
        bare, light, immediate = (statistics.median(times[mode]) for mode in MODES)
        print(f"| {write} | {bare:.2f} ms | {light - bare:.2f} ms | {immediate - bare:.2f} ms |", flush=True)


def backfill(service):
    service.sql(
        f"""
        create table photos (id bigint primary key, path text, tags text[]);
        insert into photos select n, '/' || n || '.jpg', '{{dog,sea}}' from generate_series(1, {ROWS}) n; analyze photos
        """
    )
    started = time.monotonic()
    service.sql("select tagrel.attach('photos', 'id', 'path', tags_column => 'tags', mode => 'light')")
    print(f"\nAttaching {ROWS:,} rows in the light mode returned in {time.monotonic() - started:.2f} s.")
    for work in ("One worker copied them", "Comparing them again took one worker"):
        started = time.monotonic()
        service.sql("select tagrel.compare_attached()")
        while service.value("select comparing or pending > 0 from tagrel.attachment_status"):
            service.sql("delete from tagrel.jobs where kind not in ('follow', 'compare')")
            service.step()
        print(f"{work}: {ROWS / (time.monotonic() - started):,.0f} rows a second.", flush=True)


def feed(service):
    """Simulated products, each with two fields."""
    service.add_vectors(products(each=FEED_IMAGES // 9, tagged=20))
    service.settle()
    service.sql("analyze; truncate tagrel.feed")
    for work in ("reported", "found unchanged"):
        service.sql("select tagrel._note_images(array_agg(key)) from tagrel.images")
        with service.engine.begin() as db:
            pid = value(db, "select pg_backend_pid()")
            started = processor_seconds(pid)
            while value(db, "select exists (table tagrel.unreported)"):
                call(db, "_report")
            rate = FEED_IMAGES / (processor_seconds(pid) - started)
        print(f"The change feed {work}: {rate:,.0f} images a second.", flush=True)


def connections(service, workers=4):
    count = "select count(*) from pg_stat_activity where backend_type = 'client backend' and pid <> pg_backend_pid()"
    with service.running("worker", env={"TAGREL_WORKERS": str(workers)}) as process:
        eventually(lambda: service.value("select count(*) from tagrel.worker_status") == workers + 1)
        service.add_vectors(subjects(each=200, tagged=100))
        service.engine.dispose()
        most = 0
        while service.value("select exists (table tagrel.jobs)"):
            most = max(most, service.value(count))
            time.sleep(0.02)
        processes = 1 + len(psutil.Process(process.pid).children())
    print(f"`tagrel worker` with {workers} bulk workers is {processes} processes, and held at most {most} connections.")


def main():
    parts = {part.__name__: part for part in (cost_of_writes, backfill, feed, connections)}
    for name in sys.argv[1:] or parts:
        with tempfile.TemporaryDirectory() as home, Service(Path(home)) as service:
            service.run("db", "start")
            parts[name](service)


if __name__ == "__main__":
    main()
