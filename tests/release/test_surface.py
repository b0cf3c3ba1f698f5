from pathlib import Path

import pytest

import tagrel_index
from tests.release import surface

PROMISED = set(Path(__file__).with_name("surface.txt").read_text(encoding="utf-8").splitlines())


@pytest.fixture(scope="module")
def present(new_service):
    with new_service() as service:
        client = service.client()
        parts = surface.python(), surface.commands(), surface.settings(), surface.routes(client), surface.sql(service)
        return {line for part in parts for line in part}


def test_nothing_that_was_promised_has_gone(present):
    assert not PROMISED - present, "\n".join(["programs rely on these:", *sorted(PROMISED - present)])


def test_nothing_becomes_public_by_accident(present):
    assert not present - PROMISED, "\n".join(["add these to surface.txt, for good:", *sorted(present - PROMISED)])


def test_the_library_exports_what_its_reference_lists():
    assert set(tagrel_index.__all__) == surface.documented_names().keys()
