import re
from importlib.resources import files

from tagrel_index.pipeline.steps.runner import STEPS


def test_every_kind_of_work_has_a_name_that_a_curator_can_read():
    page = (files("tagrel_index.web") / "templates" / "status.html").read_text(encoding="utf-8")
    assert set(STEPS) - set(re.findall(r'"(\w+)": "[A-Z]', page)) == set()
