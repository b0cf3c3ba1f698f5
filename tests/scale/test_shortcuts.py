"""The Doubtful queue and the status skip most of the collection, and say what a pass over all of it would."""

import random

from tagrel_index.store.jobs import status
from tagrel_index.store.review import review_queues
from tests.service import subjects


def test_the_doubtful_queue_is_the_head_of_all_the_doubts(learned):
    learned.sql(
        """
        select setseed(0);
        insert into tagrel.images (key) select (n % 3) || '/' || n from generate_series(1, 600) n;
        create temp view more as
            select id, key, m.* from tagrel.images, tagrel._active_models m where key ~ '^[012]/' and visual;
        insert into tagrel.scores select id, entry_id, 0, round(random()::numeric, 3) from more;
        update tagrel.scores set doubted = true where score = 0 and probability < 0.25;
        insert into tagrel.user_tags select key, tag from more where random() < 0.6;
        insert into tagrel.judgments select key, tag, random() < 0.5 from more where random() < 0.2;
        analyze
        """
    )
    everything = """
        select image_key, tag, probability from tagrel.image_tags
        where doubted and tag = coalesce(:tag, tag) and starts_with(image_key, :prefix)
        order by probability, image_id, tag
    """
    with learned.engine.connect() as db:
        for tag, prefix in [(None, ""), ("dog", ""), (None, "1/"), ("cat", "2/"), (None, "boat/")]:
            expected = learned.sql(everything, tag=tag, prefix=prefix)
            assert expected
            for limit in (0, 1, 7, 60, 5000):
                cards = review_queues.queue(db, "doubtful", tag, limit, prefix)
                assert [card[:3] for card in cards] == expected[:limit], (tag, prefix, limit)


def test_the_status_counts_what_the_view_of_images_shows(learned):
    rng = random.Random(0)
    some = "(select key from tagrel.images order by md5(key || :n) limit 3)"
    changes = [
        "insert into tagrel.images (key) values ('bare ' || :n), ('plain ' || :n)",
        f"delete from tagrel.images where key in {some}",
        f"delete from tagrel.user_vectors where image_key in {some}",
        f"update tagrel.user_vectors set vector = '{{1}}' where image_key in {some}",
        f"update tagrel.user_vectors set vector[1] = 0.3 where image_key in {some}",
        f"insert into tagrel.user_vectors select key, '{{NaN}}' from {some} few on conflict do nothing",
    ]
    seen = set()

    def compare():
        expected = dict(learned.sql("select state, count(*) from tagrel.image_status group by 1"))
        with learned.engine.connect() as db:
            assert status.read(db, learned.settings).images == expected
        seen.update(expected)

    for n, change in enumerate(rng.sample(changes * 2, 12)):
        learned.sql(change, n=str(n))
        for _ in range(rng.randrange(4)):
            compare()
            learned.step()
    learned.settle()
    compare()
    assert seen == {"done", "pending", "failed", "waiting"}
    assert learned.value("select count(*) from tagrel.tallies") == 2
    learned.sql("truncate tagrel.images cascade")
    compare()
    learned.add_vectors(subjects(["dog"], each=3))
    learned.settle()
    compare()


def test_a_short_page_of_the_uncertain_queue_is_the_head_of_a_long_one(learned):
    learned.sql("update tagrel.scores set probability = 0.9 + probability / 20")  # no close call is left
    with learned.engine.connect() as db:
        whole = review_queues.queue(db, "uncertain", "dog", 20)
        assert len(whole) == 20
        assert [review_queues.queue(db, "uncertain", "dog", limit) for limit in (1, 3)] == [whole[:1], whole[:3]]
