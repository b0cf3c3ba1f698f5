"""Search by likeness gives what a scan of every vector gives, on stock PostgreSQL and with pgvector."""

import subprocess

import numpy as np
import pytest
from sqlalchemy.exc import DBAPIError

from tagrel_index.store.database.cluster import find_programs
from tagrel_index.store.database.schema import upgrade

WIDTH = 61  # no whole number of bytes
RNG = np.random.default_rng(0)
# Simulated: of any length, in ten clusters, and with a large part in common as real embeddings have.
VECTORS = (2 + RNG.normal(size=(10, WIDTH))[np.arange(2100) % 10] + RNG.normal(size=(2100, WIDTH))) * RNG.uniform(
    0.5, 2, (2100, 1)
)
UNITS = VECTORS / np.linalg.norm(VECTORS, axis=1, keepdims=True)


def fill(service, count):
    for first, last in ((0, 150), (150, count)):  # the first are stored before there is a centre
        service.add_vectors({str(n): (VECTORS[n], ["rare"] * (n % 600 == 7)) for n in range(first, last)})
        service.settle()
    service.count = count
    return service


@pytest.fixture(scope="module")
def stock(new_service):
    with new_service() as service:
        yield fill(service, 1500)


@pytest.fixture(scope="module")
def graph_of_pgvector(with_pgvector):
    return fill(with_pgvector, 2100)


@pytest.fixture(params=["stock", "graph_of_pgvector"], scope="module")
def either(request):
    return request.getfixturevalue(request.param)


def best(direction, rows, count):
    rows = np.array(rows)
    products = UNITS[rows] @ direction
    return [(str(rows[place]), pytest.approx(products[place], abs=5e-4)) for place in np.argsort(-products)[:count]]


def agree(found, expected):
    """Half precision may swap two images whose cosines differ by less than its error."""
    assert [score for _, score in found] == [score for _, score in expected]
    assert len(dict(found).keys() & dict(expected).keys()) >= len(expected) - 1


def test_similar_images_are_those_of_a_scan(either):
    assert either.value("select count(*) from tagrel.vectors where signs is null") == 0
    for image in (3, 700, 1499):
        others = [n for n in range(either.count) if n != image]
        agree(either.sql(f"select * from tagrel.similar_images('{image}', 20)"), best(UNITS[image], others, 20))


def test_a_phrase_and_a_picture_rank_alone_and_together(either):
    phrase = np.random.default_rng(1).normal(size=WIDTH) / WIDTH**0.5
    asked = """
        select image_key, score
        from tagrel.search(
            phrase_vector => cast(:phrase as real[]), like_vector => cast(:like as real[]), max_rows => 10)
    """
    everything = range(either.count)
    agree(either.sql(asked, phrase=phrase.tolist(), like=None), best(phrase, everything, 10))
    both = either.sql(asked, phrase=phrase.tolist(), like=VECTORS[5].tolist())
    assert [key for key, _ in both] == [key for key, _ in best(UNITS[5] + 2.5 * phrase, everything, 10)]


def test_filters_come_before_the_cut(either):
    far = np.argsort(UNITS[: either.count] @ UNITS[3])[:12].tolist()
    assert either.sql("select * from tagrel.similar_images('3', 10, :far)", far=list(map(str, far))) == best(
        UNITS[3], far, 10
    )
    rare = range(7, either.count, 600)
    assert either.sql("select image_key, score from tagrel.search('{rare}', like_image => '3')") == best(
        UNITS[3], rare, 9
    )
    without = (
        "select image_key from tagrel.search(none_of => '{rare}', like_vector => cast(:like as real[]), max_rows => 5)"
    )
    others = [n for n in range(either.count) if n not in rare]
    assert either.column(without, like=VECTORS[7].tolist()) == [key for key, _ in best(UNITS[7], others, 5)]


def test_a_changed_or_deleted_vector_counts_at_once(either):
    nearest = "select image_key from tagrel.similar_images('3', 3)"
    before = either.column(nearest)
    either.add_vectors({"twin": (VECTORS[3], [])})
    either.until("exists (select from tagrel.image_status where image_key = 'twin' and state = 'done')")
    assert either.column(nearest) == ["twin", *before[:2]]
    either.settle()
    either.sql("update tagrel.user_vectors set vector = :far where image_key = 'twin'", far=(-VECTORS[3]).tolist())
    either.step()
    assert either.column(nearest) == before
    either.sql("update tagrel.user_vectors set vector = :near where image_key = 'twin'", near=VECTORS[3].tolist())
    either.settle()
    either.sql("delete from tagrel.images where key = 'twin'")
    assert either.column(nearest) == before
    either.settle()


def test_vectors_from_before_an_upgrade_are_found_and_get_their_sketches(stock):
    before = stock.sql("select * from tagrel.similar_images('3', 10)")
    stock.sql("update tagrel.vectors set signs = null; update tagrel.feature_sets set centre = null, spread = null")
    upgrade(stock.engine, stock.settings)
    assert stock.sql("select * from tagrel.similar_images('3', 10)") == before
    stock.settle()
    assert stock.value("select count(signs) from tagrel.vectors") == stock.count


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        ("similar_images('nobody')", "no image 'nobody'"),
        ("similar_images('3', -1)", "cannot be negative"),
        ("search(like_vector => '{1,2}')", "61 numbers"),
        ("search(like_vector => array_fill('NaN'::real, '{61}'))", "NaN"),
        ("search_text('a dog')", "needs an image-text model"),
    ],
)
def test_bad_questions_name_their_cause(stock, call, cause):
    with pytest.raises(DBAPIError, match=cause):
        stock.sql(f"select * from tagrel.{call}")


def test_the_graph_of_pgvector_serves_a_picture_but_not_a_phrase(graph_of_pgvector):
    def scans(argument):
        graph_of_pgvector.engine.dispose()  # a new connection counts from zero
        with graph_of_pgvector.engine.connect() as db:
            return db.exec_driver_sql(
                f"""
                select from tagrel.search({argument} => array_fill(1::real, array[{WIDTH}]), max_rows => 10);
                select sum(pg_stat_get_xact_numscans(oid)) from pg_class where relname ~ '^graph_.*unit_idx'
                """
            ).scalar()

    assert [scans("phrase_vector"), scans("like_vector")] == [0, 1]


def test_the_graph_of_pgvector_answers_follows_deletions_and_stays_out_of_backups(graph_of_pgvector, tmp_path):
    graph = graph_of_pgvector
    scans = "select sum(pg_stat_get_xact_numscans(oid)) from pg_class where relname ~ '^graph_.*unit_idx'"
    graph.engine.dispose()
    assert graph.value(f"select from tagrel.similar_images('3', 20); {scans}") == 1
    graph.sql("delete from tagrel.images where key = '2099'")
    graph.settle()
    assert graph.value("select count(*) from tagrel.graph") == graph.count - 1
    graph.run("db", "backup", tmp_path / "backup")
    listing = subprocess.check_output([find_programs() / "pg_restore", "--list", tmp_path / "backup"], text=True)
    assert "TABLE DATA tagrel graph" not in listing
    graph.run("db", "restore", "--replace", tmp_path / "backup")
    graph.settle()
    assert graph.value("select count(*) from tagrel.graph") == graph.count - 1
    graph.engine.dispose()
    assert graph.value(f"select from tagrel.similar_images('3', 20); {scans}") == 1
