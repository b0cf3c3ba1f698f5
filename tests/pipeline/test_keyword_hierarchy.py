"""Hierarchical keywords become the tag hierarchy."""

import pytest

from tagrel_index.store.vocabulary import relations
from tests.formats.samples import xmp
from tests.pipeline.loading import load
from tests.service import colour_image


@pytest.fixture
def index(colour_service, tmp_path):
    """Adds a photo for each keyword, and returns the hierarchy as (tag, parent) pairs."""
    folder = tmp_path / "photos"
    folder.mkdir()

    def index(*keywords, **options):
        for number, keyword in enumerate(keywords, len(list(folder.glob("*.png")))):
            (folder / f"{number}.png").write_bytes(colour_image("red", number))
            (folder / f"{number}.png.xmp").write_bytes(xmp(lightroom=[keyword]))
        load(colour_service, folder, **options)
        colour_service.settle()
        assert colour_service.sql("table tagrel.failures") == []
        with colour_service.engine.connect() as db:
            return set(relations.implications(db))

    return index


def test_the_steps_relate_the_tags_so_that_a_flat_keyword_counts_for_its_parents(index, colour_service):
    assert index("Animal|Bird|Falcon", "falcon") == {("falcon", "bird"), ("bird", "animal")}
    ancestors = colour_service.value("select ancestors from tagrel.relations where name = 'falcon'")
    assert sorted(ancestors) == ["animal", "bird"]


def test_importing_a_folders_tags_brings_its_hierarchy_too(index, colour_service, tmp_path):
    assert index("bird|falcon", keywords=False) == set()
    colour_service.run("import", "tags", tmp_path / "photos")
    assert index(keywords=False) == {("falcon", "bird")}


def test_a_cycle_costs_only_its_last_step(index, colour_service):
    assert index("a|b", "b|c", "c|a", "Rome|rome") == {("b", "a"), ("c", "b")}
    assert set(colour_service.column("select tag from tagrel.user_tags where image_key = 'photos/2.png'")) == {"a", "c"}
    assert index("x|y|x") == {("b", "a"), ("c", "b"), ("y", "x")}


def test_a_step_between_two_names_of_one_tag_is_passed_over(index, colour_service):
    index("car", "auto")
    colour_service.sql("select tagrel.alias_tag('auto', 'car')")
    assert index("car|auto", "vehicle|auto") == {("car", "vehicle")}


@pytest.mark.parametrize("together", [True, False])
def test_a_keyword_with_two_meanings_implies_neither_parent(index, together):
    first = ["Europe|France|Paris"]
    assert together or ("paris", "france") in index(*first)
    assert index(*first * together, "Texas|Paris") == {("france", "europe")}


def test_parents_on_one_path_are_one_meaning(index):
    assert index("animal|falcon", "animal|bird|falcon") == {
        ("falcon", "animal"),
        ("falcon", "bird"),
        ("bird", "animal"),
    }


def test_what_an_admin_said_outranks_the_keywords(index, colour_service):
    colour_service.sql("select tagrel.imply('Paris', 'France')")
    assert index("France|Paris", "bird|falcon") == {("paris", "france"), ("falcon", "bird")}
    colour_service.sql("select tagrel.imply('falcon', 'bird', false)")
    assert index("Texas|Paris", "Bird|Falcon") == {("paris", "france")}
