import random

import pytest
from sqlalchemy.exc import DBAPIError

from tagrel_index import limits


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("Dog", " dog "),
        ("CAFÉ", "cafe\u0301"),
        ("New  York", "new\u00a0york"),
        ("СОБАКА", "собака"),
        ("Straße", "STRASSE"),
    ],
)
def test_spellings_of_a_tag_are_one_tag(service, one, other):
    assert service.value("select tagrel.normalize_tag(:one) = tagrel.normalize_tag(:other)", one=one, other=other)
    assert service.value("select tagrel.normalize_tag(:one) <> tagrel.normalize_tag(:one || 's')", one=one)


def test_views_keep_the_spelling_given(learned):
    assert learned.value("select tagrel.spelling(' CANON')") == "Canon"
    assert learned.value("select count(*) from tagrel.relevance where tag = 'Canon' and user_tagged") == 40


def test_untagged_images_get_their_subject(learned):
    for subject in ("dog", "cat", "boat", "tree"):
        assert learned.annotations(f"{subject}/29") == [subject]


def test_every_tag_without_a_usable_model_has_a_reason(learned):
    status = {
        tag: (state, reason) for tag, state, reason in learned.sql("select tag, state, reason from tagrel.tag_status")
    }
    assert status["dog"] == ("ready", None)
    assert status["rare"] == ("too_few_examples", "has 2 of the 5 examples needed")
    assert status["Canon"][0] == "not_visual"
    assert "Canon" not in learned.column("select tag from tagrel.annotations union select tag from tagrel.suspect_tags")


def test_a_wrong_tag_does_not_vouch_for_itself(learned):
    [(image_id, key, tag)] = learned.sql("select image_id, image_key, tag from tagrel.suspect_tags")
    assert (key, tag) == ("boat/25", "dog")
    held_out, in_service = learned.sql(
        """
        select h.score, s.score from tagrel._active_models m
        join tagrel.held_out_scores h using (model_id) join tagrel.scores s using (image_id, entry_id)
        where image_id = :id and m.tag = 'dog'
        """,
        id=image_id,
    )[0]
    assert held_out < in_service


def test_a_judgment_shows_at_once_and_the_latest_counts(learned):
    judge = "insert into tagrel.judgments values ('dog/29', :tag, :relevant)"
    pair = "select probability from tagrel.relevance where image_key = 'dog/29' and tag = 'dog'"
    learned.sql(judge, tag="DOG", relevant=False)
    learned.sql(judge, tag="Rex", relevant=True)
    assert learned.annotations("dog/29") == ["Rex"]
    assert learned.value(pair) == 0
    assert "dog/29" not in learned.column("select image_key from tagrel.search('{dog}')")
    assert learned.column("select image_key from tagrel.search('{rex}')") == ["dog/29"]
    learned.sql(judge, tag="dog", relevant=True)
    assert learned.value(pair) == 1
    learned.sql("update tagrel.judgments set relevant = false where tag = 'DOG'")
    assert learned.value(pair) == 0


def test_a_judgment_settles_a_suspect(learned):
    learned.sql("insert into tagrel.judgments values ('boat/25', 'dog', true), ('cat/0', 'cat', false)")
    assert learned.sql("select image_key, probability from tagrel.suspect_tags") == [("cat/0", 0)]


def test_search_ranks_filters_and_pages(learned):
    def found(arguments):
        return learned.column(f"select image_key from tagrel.search({arguments})")

    dogs = found("'{DOG}', min_probability => 0.5")
    assert sorted(dogs) == sorted(f"dog/{number}" for number in range(30))
    assert found("'{dog}', max_rows => 3, skip_rows => 2") == dogs[2:5]
    assert found("'{dog}', max_rows => 3, skip_rows => null") == dogs[:3]
    assert found("'{dog}', key_prefix => 'dog/29'") == ["dog/29"]
    assert found("'{dog}', none_of => '{dog}', min_probability => 0.5") == []
    assert found("'{dog,cat}', min_probability => 0.5") == found("'{dog,unheard}'") == []
    learned.sql("update tagrel.images set owner = 'ann' where key = 'dog/3'")
    assert found("'{dog}', owner => 'ann'") == ["dog/3"]


@pytest.mark.parametrize(("more", "trials"), [(0, 40), (5000, 8)])  # the second outgrows the first look at each ranking
def test_search_agrees_with_a_scan_of_every_pair(learned, more, trials):
    rng = random.Random(0)
    tags = ["dog", "cat", "Canon"]
    learned.sql("select setseed(0); delete from tagrel.scores")
    learned.sql("insert into tagrel.images (key) select generate_series(1, :more)", more=more)
    learned.sql(
        """
        insert into tagrel.scores select id, entry_id, random(), ceil(random() * 16) / 16
        from tagrel.images, tagrel._active_models where random() < 0.7;
        update tagrel.scores set likely = probability >= 0.5;
        insert into tagrel.judgments select key, tag, random() < 0.5
        from tagrel.images, tagrel._active_models where random() < 0.05 and id <= 120;
        analyze
        """
    )
    scan = """
        select image_key from tagrel.relevance r where tag = any (:all_of) and probability >= :least
        and not exists (
            select from tagrel.relevance where image_id = r.image_id and tag = any (:none_of) and probability >= 0.5)
        and not exists (
            select from tagrel.user_tags u where image_key = r.image_key and tag = any (:none_of)
            and not exists (select from tagrel.judgments where (image_key, tag) = (u.image_key, u.tag)))
        group by image_id, image_key having count(*) = cardinality(:all_of)
        order by round(exp(sum(ln(probability::numeric))), 6) desc, avg(score) desc nulls last, image_id
        limit :limit offset :skip
    """
    search = "select image_key from tagrel.search(:all_of, :none_of, :least, max_rows => :limit, skip_rows => :skip)"
    for _ in range(trials):
        asked = {
            "all_of": rng.sample(tags, rng.randint(1, 3)),
            "none_of": [rng.choice(["tree", "unheard"])],
            "least": rng.choice([0.125, 0.25]),
            "limit": rng.choice([1, 5, None]),
            "skip": rng.choice([0, 2]),
        }
        assert learned.column(search, **asked) == learned.column(scan, **asked), asked


def test_search_refuses_a_threshold_below_the_floor(learned):
    with pytest.raises(DBAPIError, match="below the floor"):
        learned.sql("select * from tagrel.search('{dog}', min_probability => 0.001)")


def test_add_image_is_safe_to_repeat(service):
    call = "select tagrel.add_image('a', uri => '/a.jpg', tags => '{x,y,x}', owner => 'ann')"
    first = service.value(call)
    jobs = service.value("select count(*) from tagrel.jobs")
    assert service.value(call) == first
    assert service.value("select count(*) from tagrel.jobs") == jobs
    assert service.sql("select tag, position from tagrel.user_tags order by 2") == [("x", 1), ("y", 2)]


@pytest.mark.parametrize(
    ("statement", "cause"),
    [
        ("search_results values ('a', 'q', 0, 'bing')", "rank_starts_at_1"),
        ("clicks values ('a', 'q', -1)", "clicks_are_not_negative"),
        ("clicks values ('unknown', 'q', 1)", "foreign key"),
        ("user_tags values ('a', ' ')", "tag_is_1_to"),
        (f"user_tags values ('a', repeat('x', {limits.MAX_TAG_CHARACTERS + 1}))", "tag_is_1_to"),
        (f"clicks values ('a', repeat('x', {limits.MAX_QUERY_CHARACTERS + 1}))", "query_is_1_to"),
        (f"images values (repeat('x', {limits.MAX_KEY_BYTES + 1}))", "key_is_1_to"),
        (f"user_tags select 'a', n from generate_series(0, {limits.MAX_TAGS_PER_IMAGE}) n", "more than 1,000 tags"),
    ],
)
def test_wrong_rows_are_refused(service, statement, cause):
    service.sql("insert into tagrel.images values ('a')")
    with pytest.raises(DBAPIError, match=cause):
        service.sql(f"insert into tagrel.{statement}")


@pytest.mark.parametrize("removal", ["delete from tagrel.images", "truncate tagrel.images cascade"])
def test_deleting_images_deletes_their_rows_everywhere(learned, removal):
    learned.sql(removal)
    for table in ("user_tags", "user_vectors", "descriptions", "vectors", "scores", "held_out_scores", "selections"):
        assert learned.value(f"select count(*) from tagrel.{table}") == 0, table
    learned.settle()
    assert learned.sql("table tagrel.evidence") == []
    assert set(learned.sql("select examples, stale, version from tagrel.tag_status")) == {(0, True, 1)}


def test_a_renamed_image_keeps_its_results(learned):
    learned.sql("update tagrel.images set key = 'renamed' where key = 'dog/0'")
    assert learned.annotations("renamed") == ["dog"]
    learned.settle()
    assert set(learned.versions().values()) == {1}


def test_public_objects_have_comments(service):
    uncommented = service.column(
        r"""
        select relname from pg_class where relnamespace = 'tagrel'::regnamespace and relkind = 'v'
            and relname not like '\_%' and obj_description(oid) is null
        union all
        select proname from pg_proc where pronamespace = 'tagrel'::regnamespace
            and proname not like '\_%' and obj_description(oid) is null
        """
    )
    assert uncommented == []


def test_undoing_an_alias_that_is_none_changes_nothing(learned):
    learned.sql("select tagrel.alias_tag('puppy', 'dog'); select tagrel.alias_tag('dog', null)")
    assert learned.value("select tagrel.spelling('puppy')") == "dog"
