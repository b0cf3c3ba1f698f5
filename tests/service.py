"""A tagrel installation under test, and simulated collections to fill it with."""

import csv
import io
import os
import re
import shutil
import signal
import subprocess
import sys
import time
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property

import numpy as np
from fastapi.testclient import TestClient
from PIL import Image
from sqlalchemy import text

from tagrel_index import select
from tagrel_index.annotation.selection import LIKELY
from tagrel_index.pipeline.caches.best_parts import scored_blocks
from tagrel_index.pipeline.caches.scorers import family_columns
from tagrel_index.pipeline.caches.workbench import Workbench
from tagrel_index.pipeline.configure import configure
from tagrel_index.pipeline.questions.lookup import all_scores
from tagrel_index.pipeline.steps.runner import run_next
from tagrel_index.pipeline.steps.score.storing import selection_options
from tagrel_index.settings import Settings
from tagrel_index.store.database import stored_settings
from tagrel_index.store.database.cluster import Cluster
from tagrel_index.store.database.connection import autocommit, connect
from tagrel_index.store.inputs import feature_sets
from tagrel_index.store.jobs import workers
from tagrel_index.store.models import releases
from tagrel_index.web.app import create_app
from tests.rules import Rules

NOT_STUCK = "waiting_for is distinct from 'setup' and waiting_for is distinct from 'lock'"
COLOURS = {"red": (210, 40, 40), "green": (40, 180, 60), "blue": (40, 70, 220), "yellow": (230, 220, 40)}


class Service:
    command = (sys.executable, "-m", "tagrel_index")

    def __init__(self, home, **settings):
        self.home = home
        self.settings = Settings(home=home, **settings)
        self.environment = {f"TAGREL_{name.upper()}": str(given) for name, given in {"home": home, **settings}.items()}
        self.engine = connect(self.settings)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.engine.dispose()
        if self.settings.database_url is None:
            self.remove_cluster(self.home)

    @staticmethod
    def remove_cluster(home):
        cluster = Cluster(home)
        cluster.stop("immediate")
        for folder in (cluster.data.resolve(), cluster.sockets):
            shutil.rmtree(folder, ignore_errors=True)

    def copy(self, name):
        """A service on a copy of this database, on the same server. It replaces an earlier copy of that name."""
        self.engine.dispose()
        with autocommit(self.engine) as db:
            db.exec_driver_sql(f"drop database if exists {name} with (force)")
            db.exec_driver_sql(f"create database {name} template {self.engine.url.database}")
        return Service(self.home, database_url=self.engine.url.set(database=name).render_as_string())

    @cached_property
    def bench(self):
        return Workbench(self.settings, self.engine)

    def sql(self, statement, **parameters):
        with self.engine.begin() as db:
            result = db.execute(text(statement), parameters)
            return [tuple(row) for row in result] if result.returns_rows else result.rowcount

    def column(self, statement, **parameters):
        return [row[0] for row in self.sql(statement, **parameters)]

    def value(self, statement, **parameters):
        [[found]] = self.sql(statement, **parameters)
        return found

    def configure(self, **asked):
        return configure(self.engine, self.settings, asked or None)

    def step(self):
        """Run one batch in this process, with no delay. The tests in tests/workers use real workers instead."""
        with autocommit(self.engine) as db:
            workers.heartbeat(db, "test", "bulk", 600)
            db.exec_driver_sql("update tagrel.jobs set run_after = now() where run_after > now() and " + NOT_STUCK)
            try:
                return run_next(self.bench, "test")
            finally:
                workers.leave(db, "test", crashed=True)

    def narrow_ranges(self):
        """Give a small collection several ranges in each release."""
        for width in ("_range_width", "_short_range_width"):
            self.sql(f"create or replace function tagrel.{width}() returns bigint language sql immutable return 32")

    def limit_short_releases(self, entries):
        """Give a small vocabulary long releases too."""
        self.sql(f"create or replace function tagrel._most_short_entries() returns int language sql return {entries}")

    def settle(self):
        for _ in range(2000):
            if not self.step():
                return
        raise AssertionError(f"the queue does not drain: {self.sql('table tagrel.job_status')}")

    def popen(self, *arguments, env=None, **options):
        command = [*self.command, *map(str, arguments)]
        environment = {**os.environ, **self.environment, **(env or {})}
        return subprocess.Popen(command, env=environment, text=True, **options)

    def run(self, *arguments, status=0, stdin=None, env=None):
        """Run the real command line, and check its exit status."""
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        with self.popen(*arguments, env=env, **pipes) as process:
            try:
                out, err = process.communicate(stdin, timeout=280)
            finally:
                process.kill()
        assert process.returncode == status, err
        assert "Traceback" not in err, err
        return subprocess.CompletedProcess(arguments, status, out, err)

    def table(self, *arguments):
        return list(csv.DictReader(io.StringIO(self.run(*arguments).stdout)))

    @contextmanager
    def running(self, *arguments, env=None):
        """A command that runs until stopped, such as `up`. Its standard error goes to `process.log`."""
        log = self.home / f"{arguments[0]}-{time.monotonic_ns()}.log"
        with log.open("w") as file, self.popen(*arguments, env=env, stderr=file) as process:
            process.log = log
            try:
                yield process
            finally:
                process.send_signal(signal.SIGTERM)
                try:
                    process.wait(40)
                finally:
                    process.kill()

    def client(self, base_url="http://127.0.0.1:8000", **settings):
        """A client of the pages and the API. It acts as the server's owner, unless the settings have an admin token."""
        app = create_app(self.settings.model_copy(update=settings), self.engine)
        token = app.state.doorkeeper.owner_token
        headers = token and {"Authorization": f"Bearer {token}"}
        return TestClient(app, base_url=base_url, headers=headers, follow_redirects=False)

    def add_vectors(self, images):
        """Insert {key: (vector, tags)} as an application would."""
        with self.engine.begin() as db:
            db.execute(text("insert into tagrel.images (key) select unnest(:keys)"), {"keys": list(images)})
            given = [{"key": key, "vector": list(map(float, vector))} for key, (vector, _) in images.items()]
            db.execute(text("insert into tagrel.user_vectors values (:key, :vector)"), given)
            if pairs := [{"key": key, "tag": tag} for key, (_, tags) in images.items() for tag in tags]:
                db.execute(text("insert into tagrel.user_tags values (:key, :tag)"), pairs)

    def add_pictures(self, contents):
        """Insert {key: the file's bytes} as an application would."""
        sql = "insert into tagrel.images (key, content) select * from unnest(:keys, :contents)"
        self.sql(sql, keys=list(contents), contents=list(contents.values()))

    def versions(self):
        return dict(self.sql("select tag, version from tagrel.tag_status where version is not null"))

    def stale_scores(self):
        """The pairs whose stored score differs from a fresh scoring by the active models, is missing or is stray."""
        floor = min(self.value("select floor from tagrel._settings"), LIKELY)
        stored = self.sql("select image_key, tag, score, probability from tagrel.relevance where score is not null")
        stored = {(key, tag): values for key, tag, *values in stored}
        written = set(self.sql("select image_key, tagrel.spelling(tag) from tagrel.user_tags"))
        implied = set(self.sql("select image_key, tag from tagrel.relevance where judgment"))  # by a yes to a child
        stale = []
        with self.engine.connect() as db:
            for key, tag, score, probability in all_scores(self.bench, db, list(self.versions())):
                found = stored.pop((key, tag), None)
                needed = (probability > floor + 1e-4 and (key, tag) not in implied) or (key, tag) in written
                if needed if found is None else not np.allclose(found, (score, probability), rtol=0, atol=1e-3):
                    stale.append((key, tag, found, score, probability))
        strays = "select image_id, entry_id from tagrel.scores where entry_id not in (select id from tagrel.entries)"
        return stale + list(stored) + self.sql(strays)

    def stale_annotations(self):
        """The images whose chosen tags differ from a fresh choice. The views must follow from what is stored."""
        rules = Rules(self)
        rules.check_views(self)
        expected = {key: [] for key in rules.items}
        with self.engine.connect() as db:
            if entries := releases.in_service(db):
                stored = feature_sets.active(db)
                options = selection_options(stored_settings.read(db))
                options["fields"], options["parents"] = family_columns(entries)
                keys = dict(self.sql("select id, key from tagrel.images"))
                spelled = dict(self.sql("select name, spelling from tagrel.tags"))
                for block in scored_blocks(self.bench.scorers, db, stored, entries, keys):
                    scores = replace(block.scored.scores, probability=block.answers.probability)
                    chosen = select(scores, block.scored.profiles, **options, passed_over=block.passed_over())
                    for image, own in zip(block.image_ids.tolist(), chosen, strict=True):
                        expected[keys[image]] = [spelled[entries[column].name] for column in own]
        for key, own in rules.stored.items():
            chosen = {tag for tag in rules.chosen[key] if not own[tag].doubted}
            assert chosen <= {tag for tag in own if own[tag].likely}, key
            assert all(tag in chosen for tag in own if own[tag].likely and own[tag].probability < np.float32(LIKELY)), (
                key
            )
        return [(key, rules.chosen[key], tags) for key, tags in expected.items() if tags != rules.chosen[key]]

    def results(self):
        """All that workers made of the images, to compare before and after."""
        return [
            self.sql(f"select {columns} from tagrel.{table} order by 1, 2")
            for table, columns in {
                "descriptions": "image_id, md5(preview)",
                "vectors": "image_id, revision",
                "relevance": "image_key, tag, score",
                "annotations": "image_key, tag, rank",
                "model_versions": "tag, version, state",
            }.items()
        ]

    @contextmanager
    def failing(self, table, when="true", error="raise_exception"):
        """Inserts into one of tagrel's tables raise an error, for the rows that meet a condition on `new`."""
        self.sql(
            f"""
            create function injected() returns trigger language plpgsql
                as 'begin raise {error} using message = ''injected fault''; end';
            create trigger injected before insert on tagrel.{table}
                for each row when ({when}) execute function injected()
            """
        )
        try:
            yield
        finally:
            self.sql("drop function injected cascade")

    def until(self, condition):
        """Run batches until a SQL condition holds."""
        while not self.value(f"select {condition}"):
            assert self.step(), f"the queue drained before {condition}"

    def annotations(self, key):
        return self.column("select tag from tagrel.annotations where image_key = :key order by rank", key=key)


def eventually(condition, seconds=90, pause=0.05):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(pause)
    return found


def served_at(process):
    """The address that a running `up` or `serve` prints, and the token in its link, if it prints one."""
    printed = r"Serving on (\S+)\n.*?(?:token=(\S+))?\n"
    return eventually(lambda: re.search(printed, process.log.read_text())).groups()


def subject_vector(subject, rng, width=16):
    """A simulated vector near its subject's own direction."""
    direction = np.random.default_rng(list(subject.encode())).normal(size=width)
    vector = direction / np.linalg.norm(direction) + rng.normal(scale=0.12, size=width)
    return vector / np.linalg.norm(vector)


def subjects(names=("dog", "cat", "boat", "tree"), each=30, tagged=20, seed=0, prefix=""):
    """Simulated {key: (vector, tags)}: keys like dog/0, of which the first `tagged` carry their subject's tag."""
    rng = np.random.default_rng(seed)
    return {
        f"{prefix}{name}/{number}": (subject_vector(name, rng), [name] if number < tagged else [])
        for name in names
        for number in range(each)
    }


def simulated_product(colour, kind, rng):
    vector = np.r_[subject_vector(colour, rng), subject_vector(kind, rng)]
    return vector / np.linalg.norm(vector)


def products(each=16, tagged=12):
    """Simulated {key: (vector, tags)}: keys like red/hat/0, of which the first `tagged` carry their colour and type."""
    rng = np.random.default_rng(0)
    return {
        f"{colour}/{kind}/{number}": (
            simulated_product(colour, kind, rng),
            [f"colour:{colour}", f"type:{kind}"] if number < tagged else [],
        )
        for colour in ("red", "green", "blue")
        for kind in ("hat", "boot", "sandal")
        for number in range(each)
    }


def colour_image(colour, seed=0):
    """The PNG bytes of a simulated picture: blotches around one of COLOURS."""
    blotches = np.random.default_rng([seed, *COLOURS[colour]]).normal(COLOURS[colour], 25, size=(4, 4, 3))
    content = io.BytesIO()
    Image.fromarray(blotches.clip(0, 255).astype(np.uint8)).resize((64, 64)).save(content, "PNG")
    return content.getvalue()


def colour_folder(folder, each=15, tagged=10):
    """Write pictures named like red3.png, and return a tag file for the first `tagged` of each colour."""
    folder.mkdir(parents=True)
    for colour in COLOURS:
        for number in range(each):
            (folder / f"{colour}{number}.png").write_bytes(colour_image(colour, number))
    tags = folder.parent / f"{folder.name}-tags.csv"
    tags.write_text("image,tag\n" + "".join(f"{c}{n}.png,{c}\n" for c in COLOURS for n in range(tagged)))
    return tags
