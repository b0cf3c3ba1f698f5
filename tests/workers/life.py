"""A seeded state machine: random things happen to a collection under real workers, and nothing may be lost."""

import io
import random
from contextlib import ExitStack, suppress
from functools import cached_property

import psutil
from PIL import Image
from sqlalchemy import text
from sqlalchemy.exc import DBAPIError

from tests.features.drawn_files import bound, typeset
from tests.pipeline.loading import load_catalogue
from tests.rules import Rules, same
from tests.service import COLOURS, colour_image, eventually

TAGS = [*COLOURS, "warm", "rouge"]
REVIEWERS = ["Ann", "Bob"]
JUDGE = """
    insert into tagrel.judgments (image_key, tag, relevant, reviewer, box)
    select *, case when yes and reviewer = 'Ann' then '{0, 0.25, 0.5, 1}'::real[] end  -- Ann points
    from (values :row) given (key, tag, yes, reviewer) returning id
"""
BOXES_WITHOUT_A_YES = """
    select image_key, tag from tagrel.tag_boxes where drawn
    except select image_key, tag from tagrel.image_tags where shown and source = 'reviewer'
"""
UNWEIGHED_ANSWERS = "select * from tagrel._audit_pairs where answer is not null and answer is distinct from answer_now"
CERTIFIED_TWICE = "select audit_id, image_key, tag from tagrel.certified group by 1, 2, 3 having count(*) > 1"
STAMPS_AFRESH = """
    select feature_set_id, tagrel._range_of(image_id), bit_xor(tagrel._vector_digest(image_id, revision))
    from tagrel.vectors group by 1, 2
"""
SEPARATED_YET_GROUPED = """
    select image_key, other_key from tagrel.separated_images intersect
    select own.image_key, other.image_key from tagrel.duplicates own join tagrel.duplicates other using (group_id)
"""
SETTINGS = {
    "suspect_below": [0.25, 0.6],
    "floor": [0.02, 0.1, 0.7],
    "selector": ["expected-f", "top-k", "adaptive-1"],
    "max_tags": [1, 20],
    "seed": [0, 1],
    "kernel": ["linear", "intersection"],
    "keep_versions": [1, 3],
}


class Life:
    """`features` are two feature sets to go between. What people gave is kept here too, to compare."""

    def __init__(self, service, features, seed):
        self.service, self.features, self.random = service, features, random.Random(seed)
        self.folder = service.home / "photos"
        self.images, self.owner_tags, self.judgments = set(), set(), {}
        self.pages, self.rebound = {}, set()  # each file's pictures, and the files that workers have yet to split
        self.texts = {}  # the words in each PDF, by its location
        self.learned = set()
        self.catalogued = set()
        self.rollbacks = {}
        self.uploaded = 0
        self.held = None
        self.story = []
        self.changes = [
            *(self.upload, self.edit_tags, self.repaint, self.delete, self.judge, self.withdraw),
            *(self.alias, self.block, self.roll_back, self.retrain, self.change_setting, self.change_features),
            *(self.declare_field, self.imply, self.group, self.caption, self.copy, self.take_back, self.audit),
            *(self.bind, self.judge_pages, self.turn_pages, self.typeset),
        ]
        self.changes += [self.catalogue, self.separate, self.press]
        self.faults = [self.fail_an_image, self.fail_training, self.hold_a_row, self.unmount, self.kill_a_worker]

    def begin(self):
        self.folder.mkdir()
        self.service.sql("select tagrel.allow_root(:folder)", folder=str(self.folder))
        self.upload(48)
        self.bind(4)

    def run(self, rounds):
        service = self.service
        service.narrow_ranges()
        service.limit_short_releases(2)
        self.begin()
        with service.running("worker", env={"TAGREL_WORKERS": "2"}) as self.supervisor:
            self.drain()
            self.check()
            changes, faults = self.dealt(self.changes), self.dealt([*self.faults, None, None])
            for _ in range(rounds):
                with ExitStack() as during:
                    if fault := next(faults):
                        self.do(fault, during)
                    for _ in range(self.random.randint(1, 4)):
                        self.do(next(changes))
                        self.run_some_batches()
                    self.drain()
                service.sql("select tagrel.retry_failures()")
                self.drain()
                self.check()

    def dealt(self, choices):
        """In random order, and each once before any comes again."""
        while True:
            yield from self.random.sample(choices, len(choices))

    def do(self, action, *arguments):
        self.story.append(action.__name__)
        action(*arguments)

    def hurry(self):
        """Cut every pause short, and return how many jobs are left that a held row does not keep waiting."""
        return self.service.value(
            """
            with hurried as (
                update tagrel.jobs set run_after = now() where id in (
                    select id from tagrel.jobs where run_after > now() for update skip locked))
            select count(*) from tagrel.jobs
            where not exists (select from tagrel.jobs where :holding and kind = 'redescribe' and waiting_for = 'lock')
              and not (:holding and error is not distinct from 'its row is locked')
            """,
            holding=self.held is not None,
        )

    def run_some_batches(self):
        """So that the next change meets a training or a release at any point."""
        started = "select sum(started) from tagrel.job_status"
        target = self.service.value(started) + self.random.randrange(12)
        eventually(lambda: not self.hurry() or self.service.value(started) >= target, pause=0.01)

    def drain(self):
        eventually(lambda: not self.hurry(), pause=0.02)

    def check(self):
        service, story = self.service, " ".join(self.story[-12:])
        assert set(service.column("select key from tagrel.images")) == {*self.images, *self.page_keys(self.pages)}, (
            story
        )
        self.rebound.clear()
        assert set(service.sql("select image_key, tag from tagrel.user_tags")) == self.owner_tags, story
        assert self.stored_judgments() == self.judgments, story
        assert set(service.column("select state from tagrel.image_status")) == {"done"}, story
        assert service.sql("select from tagrel.descriptions where preview is null") == [], story
        assert service.sql("table tagrel.failures") == [], story
        assert service.sql(SEPARATED_YET_GROUPED) == [], story
        same(service.sql("table tagrel._range_stamps"), set(service.sql(STAMPS_AFRESH)), story)
        assert service.sql("select from tagrel.release_status where state <> 'done'") == [], story
        versions = service.versions()
        hidden = set(service.column("select tag from tagrel.tag_status where state in ('blocked', 'alias')"))
        # A model may go only with the examples that people took back.
        ample = service.column("select tag from tagrel.tag_status where examples + inherited_examples >= 5")
        assert versions.keys() >= (self.learned - hidden) & set(ample), story
        assert not versions.keys() & hidden, story
        # A tag that is hidden while the features change has no model in the new set.
        self.learned = versions.keys() | (self.learned & set(service.column("select tag from tagrel.model_versions")))
        assert self.rollbacks.items() <= versions.items(), story
        same(service.stale_scores() + service.stale_annotations(), [], story)
        assert service.sql(UNWEIGHED_ANSWERS) == service.sql(CERTIFIED_TWICE) == [], story
        assert service.sql(BOXES_WITHOUT_A_YES) == [], story
        self.check_words(story)
        rules = Rules(service)
        rules.check_search(service)
        rules.check_feed(service)

    def check_words(self, story):
        service = self.service
        located = service.sql("select key, uri from tagrel.images")
        texts = {(key, self.texts[uri]) for key, uri in located if uri in self.texts}
        same(service.sql("select image_key, text from tagrel.image_texts"), texts, story)
        texts |= set(service.sql("table tagrel.captions"))
        for colour in COLOURS:
            found = service.column("select image_key from tagrel.search(words => :word)", word=colour)
            same(found, {key for key, text in texts if colour in text.lower()}, story)

    def stored_judgments(self):
        rows = self.service.sql("select id, image_key, tag, relevant, reviewer from tagrel.judgments")
        return {row[0]: row[1:] for row in rows}

    @cached_property
    def bobs_browser(self):
        return self.service.client(reviewer="Bob")

    def deliver(self, outbox, cards):
        """Each request has the presses that waited when it left, and they arrive in any order. Returns the states."""
        for sent in self.random.sample(range(1, len(outbox) + 1), len(outbox)):
            body = {"reviewer": "Bob", "presses": outbox[:sent], "cards": cards}
            states = self.bobs_browser.post("/cards", json=body).raise_for_status().json()["cards"]
        return states

    def some_images(self, count=1, but=()):
        return self.random.sample(sorted(self.images - {self.held, *but}), count)

    def page_keys(self, files):
        return [f"{key}#page={number + 1}" for key in sorted(files) for number in range(len(self.pages[key]))]

    def write_file(self, colour=None, pages=None, text=None):
        self.uploaded += 1
        path = self.folder / f"{self.uploaded}.{'pdf' if text else 'png'}"
        self.texts |= {str(path): text} if text else {}
        away = self.folder.with_name("away")
        (away / path.name if away.exists() else path).write_bytes(
            typeset(text) if text else bound(pages) if pages else colour_image(colour, self.uploaded)
        )
        return str(path)

    # What people do. Whatever may train a tag again ends the claim of earlier rollbacks.

    def upload(self, count=3):
        self.rollbacks.clear()
        for _ in range(count):
            colour = list(COLOURS)[self.uploaded % len(COLOURS)]
            fitting = [colour, "warm" * (colour in ("red", "yellow")), "rouge" * (colour == "red")]
            tags = [tag for tag in fitting if tag and self.random.random() < 0.7]
            uri = self.write_file(colour)
            key = f"{colour}/{self.uploaded}"
            self.service.sql(
                "select tagrel.add_image(:key, :uri, tags => cast(:tags as text[]))", key=key, uri=uri, tags=tags
            )
            self.images.add(key)
            self.owner_tags |= {(key, tag) for tag in tags}

    def bind(self, count=1):
        """Upload files of three pages, with a keyword that one page shows."""
        self.rollbacks.clear()
        for _ in range(count):
            colours, key = self.random.sample(list(COLOURS), 3), f"scan/{self.uploaded}"
            self.pages[key] = [Image.open(io.BytesIO(colour_image(colour, 1000 + self.uploaded))) for colour in colours]
            uri, tag = self.write_file(pages=self.pages[key]), self.random.choice(colours)
            self.service.sql("select tagrel.add_image(:key, :uri, tags => array[:tag])", key=key, uri=uri, tag=tag)
            self.images.add(key)
            self.rebound.add(key)
            self.owner_tags.add((key, tag))

    def judge_pages(self):
        for file in sorted(self.pages.keys() - self.rebound)[:2]:
            self.judge([file, *self.page_keys([file])])

    def turn_pages(self):
        """Move a file's first page to its end. The judgments must go with their pictures."""
        self.rollbacks.clear()
        for key in sorted(self.pages.keys() - self.rebound)[:1]:
            self.pages[key].append(self.pages[key].pop(0))
            uri, keys = self.write_file(pages=self.pages[key]), self.page_keys([key])
            self.service.sql("update tagrel.images set uri = :uri where key = :key", uri=uri, key=key)
            moved = {old: keys[place - 1] for place, old in enumerate(keys)}
            self.judgments = {n: (moved.get(row[0], row[0]), *row[1:]) for n, row in self.judgments.items()}
            self.rebound.add(key)

    def edit_tags(self):
        self.rollbacks.clear()
        for key in self.some_images(4):
            pair = key, self.random.choice(TAGS)
            change = "delete from tagrel.user_tags where (image_key, tag) = :pair"
            self.service.sql(
                change if pair in self.owner_tags else "insert into tagrel.user_tags values :pair", pair=pair
            )
            self.owner_tags ^= {pair}

    def repaint(self):
        self.rollbacks.clear()
        uri = self.write_file(self.random.choice(list(COLOURS)))
        self.service.sql(
            "update tagrel.images set uri = :uri where key = :key", uri=uri, key=self.some_images(but=self.pages)[0]
        )

    def typeset(self):
        """Replace some pictures with a PDF that names a colour."""
        self.rollbacks.clear()
        colour = self.random.choice(list(COLOURS))
        uri = self.write_file(text=f"Paint it {colour}")
        keys = self.some_images(4, but=self.pages)
        self.service.sql("update tagrel.images set uri = :uri where key = any (:keys)", uri=uri, keys=keys)

    def delete(self):
        self.rollbacks.clear()
        gone = self.some_images(2)
        self.service.sql("delete from tagrel.images where key = any (:keys)", keys=gone)
        self.images -= set(gone)
        gone += self.page_keys(self.pages.keys() & gone)
        self.pages = {key: pages for key, pages in self.pages.items() if key not in gone}
        self.owner_tags = {pair for pair in self.owner_tags if pair[0] not in gone}
        self.judgments = {number: row for number, row in self.judgments.items() if row[0] not in gone}

    def judge(self, keys=None):
        self.rollbacks.clear()
        for key in (keys or self.some_images(2)) * 3:
            row = key, self.random.choice(TAGS), self.random.random() < 0.6, self.random.choice(REVIEWERS)
            self.judgments[self.service.value(JUDGE, row=row)] = row

    def press(self):
        """Bob answers two cards, changes his mind on each, and undoes it all. Then he answers them for good."""
        self.rollbacks.clear()
        cards = [(key, self.random.choice(["red", "green", "warm"])) for key in self.some_images(2)]
        answers = [{"relevant": True}, {"relevant": False}, {"relevant": False, "instead": "blue"}]

        def pressed(key, tag, **what):
            return {"id": str(self.random.random()), "image": key, "tag": tag, **what}

        first = [pressed(*card, **self.random.choice([*answers, {}])) for card in cards * 2]
        self.deliver(first, cards)
        self.deliver([pressed(own["image"], own["tag"], undoes=own["id"]) for own in reversed(first)], cards)
        assert self.stored_judgments() == self.judgments, first
        last = [pressed(*card, **self.random.choice(answers)) for card in cards]
        states = self.deliver(last, cards)
        assert [state["relevant"] for state in states] == [own["relevant"] for own in last], last
        stored = self.stored_judgments()
        assert {row[3] for _, row in stored.items() ^ self.judgments.items()} <= {"Bob"}, last
        self.deliver(first, cards)  # copies that come late
        assert self.stored_judgments() == stored, first
        self.judgments = stored

    def take_back(self):
        self.rollbacks.clear()
        reviewer = self.random.choice(REVIEWERS)
        if all(row[0] != self.held for row in self.judgments.values()):
            self.service.sql("select tagrel.take_back(:reviewer)", reviewer=reviewer)
            self.judgments = {number: row for number, row in self.judgments.items() if row[3] != reviewer}

    def group(self):
        self.rollbacks.clear()
        judged = {row[0] for row in self.judgments.values()} - {self.held}
        keys, item = [*self.some_images(3), *sorted(judged)[:2]], self.random.choice("AB")
        self.service.sql("update tagrel.images set item = :item where key = any (:keys)", item=item, keys=keys)

    def caption(self):
        self.rollbacks.clear()
        for key in self.some_images(6):
            self.service.sql(
                "insert into tagrel.captions values (:key, :text)", key=key, text=f"So {key.split('/')[0]}"
            )

    def catalogue(self):
        """Next month's sheet. Its terms are in capitals, so they are other rows than those of `edit_tags`."""
        if self.held is None:  # an import waits for a row that is held
            self.rollbacks.clear()
            said = {(key, self.random.choice(TAGS).upper()) for key in self.some_images(6)}
            rows = [[self.random.choice("ABCD") + tag, key, f"So {tag}", tag] for key, tag in sorted(said)]
            load_catalogue(self.service, [["id", "image", "title", "terms"], *rows])
            self.owner_tags, self.catalogued = (self.owner_tags - self.catalogued) | said, said

    def copy(self):
        self.rollbacks.clear()
        self.uploaded += 1
        [original], key = self.some_images(but=self.pages), f"copy/{self.uploaded}"
        self.service.sql(
            "insert into tagrel.images (key, uri) select :key, uri from tagrel.images where key = :original",
            key=key,
            original=original,
        )
        self.images.add(key)

    def separate(self):
        self.rollbacks.clear()
        self.service.sql(
            "select tagrel.separate_images(array[max(image_key)]) from tagrel.duplicates having count(*) > 0"
        )

    def audit(self):
        with suppress(DBAPIError):  # there may be no suggestion
            self.service.sql(
                "select tagrel.start_audit(0.5, max_judgments => 10, standing => :standing)",
                standing=not self.service.sql("select from tagrel.audits where standing"),
            )
        self.service.sql("select tagrel.renew_audit(audit_id) from tagrel.audits")
        for key, tag in self.service.sql("select distinct image_key, tag from tagrel.audit_queue order by 1, 2"):
            if key != self.held and key.partition("#")[0] not in self.rebound:
                self.rollbacks.clear()
                self.judgments[self.service.value(JUDGE, row=(key, tag, True, "Cy"))] = key, tag, True, "Cy"

    def withdraw(self):
        self.rollbacks.clear()
        for number in [number for number, row in self.judgments.items() if row[0] != self.held][:2]:
            self.service.sql("delete from tagrel.judgments where id = :id", id=number)
            del self.judgments[number]

    def alias(self):
        self.rollbacks.clear()
        alias, tag = self.random.choice([("rouge", "red"), ("red", "warm")])
        is_alias = self.service.value("select tagrel.spelling(:alias) <> :alias", alias=alias)
        self.service.sql("select tagrel.alias_tag(:alias, :tag)", alias=alias, tag=None if is_alias else tag)

    def block(self):
        blocked = self.service.column("select tag from tagrel.tag_status where state = 'blocked'")
        tag = blocked[0] if blocked else self.random.choice(["green", "blue", "yellow"])
        self.rollbacks.pop(tag, None)
        self.service.sql("select tagrel.block_tag(:tag, :blocked)", tag=tag, blocked=not blocked)

    def declare_field(self):
        self.rollbacks.clear()
        declared = self.service.sql("select from tagrel.field_status where field = 'hue'")
        self.service.sql(
            "select tagrel." + ("remove_field('hue')" if declared else "add_field('hue', '{green,blue,yellow}')")
        )

    def imply(self):
        self.rollbacks.clear()
        implied = self.service.sql("table tagrel.implications")
        self.service.sql("select tagrel.imply('yellow', 'warm', :implied)", implied=not implied)

    def roll_back(self):
        tag = self.service.value("select tagrel.spelling(:tag)", tag=self.random.choice(TAGS))
        try:
            self.rollbacks[tag] = self.service.value("select tagrel.roll_back(:tag)", tag=tag)
        except DBAPIError as refusal:
            assert refusal.orig.pgcode in ("P0002", "55000")  # noqa: PT017 (it may hold, or be refused)

    def retrain(self):
        self.rollbacks.clear()
        self.service.sql("select tagrel.retrain()")

    def change_setting(self):
        name = self.random.choice(list(SETTINGS))
        if name in ("seed", "kernel"):
            self.rollbacks.clear()
        self.service.configure(**{name: self.random.choice(SETTINGS[name])})

    def change_features(self):
        self.rollbacks.clear()
        self.features.reverse()
        self.service.configure(features=self.features[0])

    # Faults, which last for a round.

    def fail_an_image(self, during):
        image = self.service.value("select id from tagrel.images where key = :key", key=self.some_images()[0])
        during.enter_context(
            self.service.failing(self.random.choice(["scores", "selections"]), f"new.image_id = {image}")
        )

    def fail_training(self, during):
        during.enter_context(self.service.failing("models"))

    def hold_a_row(self, during):
        [self.held] = self.some_images(but=self.pages)
        during.callback(setattr, self, "held", None)
        db = during.enter_context(self.service.engine.connect())
        db.execute(text("delete from tagrel.images where key = :key"), {"key": self.held})

    def unmount(self, during):
        during.callback(self.folder.rename(self.folder.with_name("away")).rename, self.folder)

    def kill_a_worker(self, during):
        self.retrain()
        self.run_some_batches()
        with suppress(psutil.Error):
            next(child for child in psutil.Process(self.supervisor.pid).children() if "bulk" in child.cmdline()).kill()
