"""A skip cannot hide a missing program, library or model."""

import subprocess
import sys
from pathlib import Path

TESTS = """
import pytest
from tests.conftest import NO_SHARED_DATA

@pytest.fixture
def browser():
    pytest.skip("no browser")

def test_in_a_fixture(browser): ...

@pytest.mark.skipif(True, reason="no exiftool")
def test_by_a_mark(): ...

def test_in_the_test():
    pytest.skip("no model")

def test_for_a_listed_reason():
    pytest.skip(NO_SHARED_DATA)
"""


def test_only_a_listed_reason_skips_a_test(tmp_path):
    (tmp_path / "test_some.py").write_text(TESTS)
    (tmp_path / "test_module.py").write_text("import pytest; pytest.importorskip('no_such_library')")
    command = [
        sys.executable,
        "-m",
        "pytest",
        "-q",
        "--continue-on-collection-errors",
        "-p",
        "tests.conftest",
        tmp_path,
    ]
    done = subprocess.run(command, cwd=Path(__file__).parents[1], capture_output=True, text=True)
    assert "1 failed, 1 skipped, 3 errors" in done.stdout
    assert done.stdout.count("\nThis test may not skip: ") == 4
