"""The state machine of life.py, a step at a time in this process: a repeat changes nothing, and undoing undoes."""

from tests.rules import Rules, same
from tests.workers.life import TAGS, Life

# Each statement, with the one that undoes it. :key is an image, and :tag any tag.
STEPS = [
    ("select tagrel.imply('blue', 'rare')", "select tagrel.imply('blue', 'rare', false)"),
    ("select tagrel.imply('green', 'rouge')", "select tagrel.imply('green', 'rouge', false)"),
    ("select tagrel.alias_tag('green', 'rare')", "select tagrel.alias_tag('green', null)"),
    ("select tagrel.block_tag('red')", "select tagrel.block_tag('red', false)"),
    ("select tagrel.restrict_tag('blue', 'search_only')", "select tagrel.restrict_tag('blue', null)"),
    ("select tagrel.restrict_tag('green', 'off')", "select tagrel.restrict_tag('green', null)"),
    ("select tagrel.add_field('heat', '{red,warm}')", "select tagrel.remove_field('heat')"),
    (
        "insert into tagrel.judgments (image_key, tag, relevant, reviewer, box) "
        "values (:key, :tag, true, 'Di', '{0.5, 0, 1, 0.5}')",
        "delete from tagrel.judgments where reviewer = 'Di'",
    ),
    (
        "insert into tagrel.judgments (image_key, tag, relevant, reviewer) values (:key, :tag, false, 'Di')",
        "select tagrel.take_back('Di')",
    ),
    (
        "insert into tagrel.user_tags select key, 'Rare' from tagrel.images where key ^@ 'blue' on conflict do nothing",
        "delete from tagrel.user_tags where tag = 'Rare'",
    ),
]


class Steps(Life):
    def drain(self):
        self.service.settle()

    def answers(self):
        return self.service.sql(
            """
            select image_key, tag, shown, source, round(probability::numeric, 4), rank, xmin
            from tagrel.image_tags
            left join (select image_key, tag, rank from tagrel.annotations) a using (image_key, tag)
            left join (select image_key, tag, xmin from tagrel.tag_boxes) b using (image_key, tag) order by 1, 2
            """
        )

    def run(self, rounds):
        service = self.service
        service.configure(retrain_after_change=0)  # so that the models follow from today's evidence alone
        self.begin()
        # As terms, these are offered only where no narrower tag is.
        service.client().post("/api/v1/terms/import", files={"file": b"id,label\n1,warm\n2,rare"}).raise_for_status()
        for key in sorted(self.images)[-3:]:
            service.sql("insert into tagrel.user_tags values (:key, 'rare')", key=key)
            self.owner_tags.add((key, "rare"))
        self.drain()
        self.rebound.clear()
        undoable = self.dealt(STEPS)
        changes = self.dealt(
            [
                self.judge,
                self.press,
                self.edit_tags,
                self.declare_field,
                self.imply,
                self.group,
                self.caption,
                self.typeset,
                self.judge_pages,
                self.turn_pages,
            ]
        )
        for _ in range(rounds):
            for _ in range(2):
                self.do(next(changes))
                rules = Rules(service)  # before any worker has run
                rules.check_views(service)
            rules.check_search(service)
            self.drain()
            self.check()
            self.try_and_undo(*next(undoable))

    def try_and_undo(self, step, undoing):
        service, asked = self.service, {"key": self.some_images()[0], "tag": self.random.choice(TAGS)}
        service.sql("select tagrel.retrain()")
        self.drain()
        # A model that is held back rests on evidence of the past, which the step may put an end to.
        if service.sql("select from tagrel.model_versions where reason ~ 'held back'"):
            service.sql("update tagrel.models set details = details || '{\"recipe\": {}}'; select tagrel.retrain()")
            self.drain()
        before = self.answers()
        service.sql(step, **asked)
        self.drain()
        after = self.answers()
        service.sql(step, **asked)
        self.drain()
        same(self.answers(), after, step)
        service.sql(undoing)
        self.drain()
        same(self.answers(), before, undoing)
