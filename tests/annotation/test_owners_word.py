"""Worked examples."""

import numpy as np
import pytest

from tagrel_index.annotation.owners_word import Written, with_owners_word
from tagrel_index.scoring.families import Families


def counted(pictured, own, held_out=np.nan, fields=None, parents=None, may_doubt=True, exceptions=0):
    width = len(pictured)
    written = Written(np.isin(range(width), own)[None], np.zeros((1, width), bool), np.full((1, width), held_out))
    for_each = {
        "visual": True,
        "may_doubt": may_doubt,
        "written_odds": 9,
        "exceptions": exceptions,
        "suspect_below": 0.25,
    }
    answers = with_owners_word(
        np.array([pictured], np.float32),
        written,
        Families(width, fields, parents),
        **{name: [given] * width for name, given in for_each.items()},
    )
    return answers.probability[0], *(np.flatnonzero(flags).tolist() for flags in list(vars(answers).values())[1:])


def test_a_written_value_takes_its_share_from_its_rivals():
    # Odds of 1 to 4 become 9 to 4. The others had 0.8 between them, and now have 4/13.
    probability, likely, vouched, doubted = counted([0.2, 0.7, 0.05], own=[0], fields={"f": [0, 1, 2]})
    assert probability == pytest.approx([9 / 13, 0.7 / 0.8 * 4 / 13, 0.05 / 0.8 * 4 / 13])
    assert (likely, vouched, doubted) == ([0], [0], [])


def test_a_model_that_learned_a_wrong_value_does_not_vouch_for_it():
    probability, likely, vouched, doubted = counted([0.9, 0.08, 0.01], own=[0], held_out=0.1, fields={"f": [0, 1, 2]})
    assert probability == pytest.approx([0.1, 0.72, 0.09], abs=1e-5)
    assert (likely, vouched, doubted) == ([1], [], [0])


def test_no_picture_is_surer_than_its_fields_exceptions_allow():
    assert counted([1e-6], own=[0])[3] == [0]
    assert counted([1e-6], own=[0], exceptions=0.1)[0] == pytest.approx([0.5], abs=1e-4)


def test_what_no_model_can_check_is_an_even_chance_at_least():
    assert counted([0.001], own=[0], may_doubt=False)[0].tolist() == [0.5]
    probability, _, vouched, _ = counted([0.99, 0.001], own=[0, 1], fields={"f": [0, 1]})
    assert (probability[1], vouched) == (0.5, [0, 1])


def test_a_parent_rises_with_its_written_child():
    probability, likely, vouched, _ = counted([0.1, 0.2], own=[0], parents={0: [1]})
    assert probability == pytest.approx([0.5, 0.5])
    assert likely == vouched == [0, 1]
