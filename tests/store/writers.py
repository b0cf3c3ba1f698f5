"""An application that writes at random to its attached table, and knows what tagrel's side should then be."""

import random
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import psycopg2

from tagrel_index.pipeline.steps.runner import run_next
from tagrel_index.store.database.connection import autocommit
from tagrel_index.store.jobs import workers

ISOLATIONS = ("read committed", "repeatable read", "serializable")
TAGS = ["dog", "cat", "sea", "sand", "night"]
KEYS_EACH = 12

# Each writer has tables of its own underneath, so without tagrel no writer could ever meet another.
WRITERS_TABLES = """
    create table photos_{w} partition of photos for values in ({w}) partition by list (shelf);
    create table photos_{w}_a partition of photos_{w} for values in (0);
    create table photos_{w}_b partition of photos_{w} for values in (1);
    create table labels_{w} partition of labels for values in ({w})
"""


def create_tables(service, writers, mode):
    service.sql(
        """
        create table photos (writer int, shelf int, id int, path text, tags text[], born text, likes int)
            partition by list (writer);
        create table labels (writer integer, photo_id integer, label text) partition by list (writer);
        create index on photos (id); create index on labels (photo_id)
        """
    )
    for writer in range(writers):
        service.sql(WRITERS_TABLES.format(w=writer))
    service.sql("select tagrel.attach('photos', 'id', 'path', tags_column => 'tags', mode => :mode)", mode=mode)
    if mode == "light":
        service.sql("select tagrel.attach_related('photos', 'labels', 'photo_id', 'id', tag_column => 'label')")


def _statement(rng, writer):
    key, other = (writer * 1000 + rng.randrange(KEYS_EACH) for _ in range(2))
    tags = "{" + ",".join(rng.sample(TAGS, rng.randrange(4))) + "}"
    table, token = f"photos_{writer}", f"{rng.getrandbits(60):x}"
    insert = (
        f"insert into {table} select {writer}, {rng.randrange(2)}, {key}, '/{token}.jpg', '{tags}', '{token}' "
        f"where not exists (select from {table} where id = {key})"
    )
    free = f"not exists (select from {table} where id = {other})"
    return rng.choice(
        [
            *[insert] * 4,
            f"update {table} set tags = '{tags}' where id = {key}",
            f"update {table} set path = '/{token}.jpg' where id = {key}",
            f"update {table} set tags = '{tags}' where id between {key} and {other}",
            f"update {table} set likes = 1",
            f"update {table} set shelf = 1 - shelf where id = {key}",
            f"update {table} set id = {other} where id = {key} and {free}",
            f"update {table} set id = {other}, shelf = 1 - shelf where id = {key} and {free}",
            f"update {table} set id = {key + other} - id where id in ({key}, {other})",
            f"delete from {table} where id = {key}",
            f"savepoint s; delete from {table}; rollback to s",
            f"insert into labels_{writer} values ({writer}, {key}, '{rng.choice(TAGS)}')",
            f"delete from labels_{writer} where photo_id = {key}",
        ]
    )


def write(service, writer, isolation, transactions, seed, two_phase):
    """Returns the errors that the writer saw, counted by their message."""
    rng, errors = random.Random(f"{seed} {writer}"), Counter()
    with closing(psycopg2.connect(service.environment["TAGREL_DATABASE_URL"])) as connection:
        connection.autocommit = True
        cursor = connection.cursor()
        for _ in range(transactions):
            prepared = f"prepare transaction 'w{writer}'", f"commit prepared 'w{writer}'"
            statements = [
                f"begin isolation level {isolation}",
                f"set local lock_timeout = {rng.choice([0, 0, 5])}",
                *(_statement(rng, writer) for _ in range(rng.randint(1, 4))),
                f"select pg_sleep({rng.random() ** 4 / 20})",
                *rng.choice([["commit"], ["commit"], ["rollback"], prepared if two_phase else ["commit"]]),
            ]
            try:
                for statement in statements:
                    cursor.execute(statement)
            except psycopg2.Error as error:
                errors[error.diag.message_primary] += 1
                cursor.execute("rollback")
    return errors


def _work(service, name, stop):
    while not stop.is_set():
        with autocommit(service.engine) as db:
            workers.heartbeat(db, name, "bulk", 600)
        if not run_next(service.bench, name):
            stop.wait(0.01)
    with autocommit(service.engine) as db:
        workers.leave(db, name, crashed=False)


def run_round(service, isolations, transactions, seed, two_phase=False):
    """One writer for each isolation level given, beside two workers. Returns the writers' errors."""
    stop = threading.Event()
    with ThreadPoolExecutor(len(isolations) + 2) as pool:
        working = [pool.submit(_work, service, f"worker {number}", stop) for number in range(2)]
        try:
            writing = [
                pool.submit(write, service, writer, isolation, transactions, seed, two_phase)
                for writer, isolation in enumerate(isolations)
            ]
            errors = sum((writer.result() for writer in writing), Counter())
        finally:
            stop.set()
        for worker in working:
            worker.result()
    service.sql("update tagrel.jobs set waiting_for = null")
    service.settle()
    return errors


def judge_every_image(service):
    """Marks each image with its row's birth, which no change of key or partition may part from it."""
    service.sql("delete from tagrel.judgments; insert into tagrel.judgments select id, born, true from photos")
    return set(service.column("select born from photos"))


def rows_that_lost_their_judgment(service, judged):
    sql = """
        select id from photos p where born = any (:judged)
        and not exists (select from tagrel.judgments where image_key = p.id::text and tag = born)
    """
    return service.column(sql, judged=list(judged))


def both_sides(service, mode):
    theirs = """
        select id::text, path, array(
            select unnest(tags) union select label from labels where photo_id = id and :labelled order by 1)
        from photos order by 1
    """
    ours = """
        select key, uri, array(select tag::text from tagrel.user_tags where image_key = key order by 1)
        from tagrel.images order by 1
    """
    return service.sql(theirs, labelled=mode == "light"), service.sql(ours)
