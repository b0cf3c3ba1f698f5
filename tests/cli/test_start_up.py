"""Every command and every worker pays for its imports, so the slow libraries stay out of those that can do without."""

import subprocess
import sys

import pytest


@pytest.mark.parametrize(
    ("program", "unwanted"),
    [
        (
            "import tagrel_index.cli.root, tagrel_index.store.database.schema, tagrel_workers.dispatcher",
            {"numpy", "scipy"},
        ),
        ("import tagrel_workers.worker", {"scipy.stats", "sklearn", "nltk"}),
        ("import tagrel_index.formats.labels.records, tagrel_index.formats.catalogue.reading", {"PIL"}),
    ],
    ids=["commands and the dispatcher", "workers", "reading a table"],
)
def test_slow_libraries_are_not_loaded(program, unwanted):
    loaded = subprocess.check_output([sys.executable, "-c", f"{program}; import sys; print(*sys.modules)"], text=True)
    assert unwanted & set(loaded.split()) == set()
