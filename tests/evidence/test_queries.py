import pytest

from tagrel_index.errors import InputError
from tagrel_index.evidence.queries import click_relevance, search_relevance
from tagrel_index.evidence.words import vocabulary_words


@pytest.mark.parametrize(
    ("query", "tag", "expected"),
    [
        ("Red CARS", "car", True),
        ("carpet", "car", False),
        ("puppies, playing", "puppy", True),
        ("school buses", "bus", True),
        ("old movies", "movie", True),
        ("new york at night", "new york", True),
        ("york is new", "new york", False),
        ("news", "new", False),
        ("cafe\u0301 noir", "Café", True),
        ("東京タワーの夜景", "東京", True),
        ("किताब", "क", False),
        ("anything", "!!", False),
    ],
)
def test_a_query_matches_whole_words(query, tag, expected):
    assert bool(click_relevance([("a", query, 1)], tag)) is expected


def test_search_relevance_follows_equation_1():
    rows = [("a", "car", 4, "Google"), ("a", "cars", 1, "bing"), ("a", "red car", 16, "other"), ("b", "cat", 1, "bing")]
    assert search_relevance(rows, "car", exact=True) == {"a": 1 / 2 + 0.5 / 1}
    assert search_relevance(rows, "car", default_weight=0.2) == {"a": 1 / 2 + 0.5 / 1 + 0.2 / 4}


def test_clicks_add_up_over_matching_queries():
    rows = [("a", "red cars", 3), ("a", "car", 2), ("b", "carpet", 9), ("c", "car", 0)]
    assert click_relevance(rows, "car") == {"a": 5}


def test_impossible_rows_are_refused():
    with pytest.raises(InputError, match="ranks start at 1"):
        search_relevance([("a", "car", 0, "google")], "car")
    with pytest.raises(InputError, match="negative"):
        click_relevance([("a", "car", -1)], "car")


def test_vocabulary_words_are_as_typed_and_match_their_query():
    query = "Photos of the 2 Puppies in Straßen boxes by adidas, on a T-shirt"
    found = list(vocabulary_words(query).values())
    assert found == ["puppies", "straßen", "boxes", "adidas", "t-shirt"]
    assert all(click_relevance([("a", query, 1)], word) for word in found)
