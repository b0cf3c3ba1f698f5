"""Whatever state a range's file is in, reading the range gives what the database holds."""

import numpy as np
import psutil
import pytest

from tagrel_index.pipeline.caches.ranges import Ranges
from tagrel_index.scoring.windows import WINDOWS
from tagrel_index.store.inputs import feature_sets, range_stamps, vectors, windows
from tagrel_index.store.jobs import workers
from tests.service import subjects


def read(service, ranges=None):
    """Reads the first range, checks it against the database, and returns its file."""
    ranges = ranges or service.bench.ranges
    with service.engine.connect() as db:
        stored = feature_sets.active(db)
        ids, matrix = vectors.read(db, stored, range(1024))
        for held in (*ranges.scan(db, stored, range(1), with_windows=True), ranges.read(db, stored, 0)):
            np.testing.assert_array_equal(held.ids, ids)
            np.testing.assert_array_equal(held.vectors, matrix)
            assert held.stamp == range_stamps.of_range(db, stored.id, 0)
            if windows.exist(db, stored.id):
                assert held.windows.tobytes() == windows.read(db, stored.id, ids).tobytes()
    return ranges.path(stored, 0)


def is_mapped(path):
    return any(mapping.path.startswith(str(path)) for mapping in psutil.Process().memory_maps())


def test_a_file_follows_uploads_changes_and_deletions(learned, monkeypatch):
    path = read(learned)
    written = path.stat().st_ino, path.stat().st_mtime_ns
    with monkeypatch.context() as patch, learned.engine.connect() as db:
        patch.delattr(vectors, "read")
        assert len(learned.bench.ranges.read(db, feature_sets.active(db), 0).between(11, 20).ids) == 10

    learned.add_vectors(subjects(["dog"], each=1, tagged=0, prefix="new "))
    learned.settle()
    assert (read(learned).stat().st_ino, path.stat().st_mtime_ns) == written

    learned.sql(
        "update tagrel.user_vectors set vector = (select vector from tagrel.user_vectors where image_key = 'cat/1') "
        "where image_key = 'dog/1'"
    )
    read(learned)  # before a worker has accepted it
    learned.settle()
    read(learned)

    numbers = np.array(learned.value("select vector from tagrel.user_vectors where image_key = 'dog/2'"), np.float32)
    assert numbers.tobytes() in path.read_bytes()
    assert is_mapped(read(learned))
    learned.sql("delete from tagrel.images where key = 'dog/2'")
    learned.settle()
    assert not path.exists()
    assert not is_mapped(path)
    assert numbers.tobytes() not in read(learned).read_bytes()
    assert learned.value("select count(*) from tagrel.stamp_changes") == 1

    learned.sql("truncate tagrel.images cascade")
    learned.settle()
    assert learned.sql("table tagrel._range_stamps") == []
    assert not path.exists()


def test_a_damaged_file_is_written_again(learned):
    with learned.engine.begin() as db:
        ids = learned.column("select image_id from tagrel.vectors")
        drawn = np.frombuffer(np.random.default_rng(0).bytes(len(ids) * WINDOWS.itemsize), WINDOWS)
        windows.write(db, feature_sets.active(db).id, dict(zip(ids, drawn, strict=True)))
    path = read(learned)
    good = path.read_bytes()
    flipped = [good[:at] + bytes([good[at] ^ 1]) + good[at + 1 :] for at in (0, 9, 70, 1100, 2100, len(good) - 1)]
    for bad in (b"", good[:30], good[:-1], good + b"\0", *flipped):
        path.unlink()
        path.write_bytes(bad)
        assert read(learned).read_bytes() == good
        read(learned).write_bytes(bad)  # in place, while it is mapped
        assert read(learned).read_bytes() == good


def test_deleting_in_one_range_makes_no_writer_wait(learned):
    with learned.engine.connect() as open_transaction:
        open_transaction.exec_driver_sql("delete from tagrel.images where key = 'dog/1'")
        learned.sql("set local lock_timeout = '2s'; delete from tagrel.images where key = 'dog/2'")
        read(learned)
    read(learned)


@pytest.mark.parametrize("cause", ["no room", "another home holds it"])
def test_a_range_is_read_without_a_file(learned, cause):
    ranges = Ranges(learned.settings.model_copy(update={"range_files_gb": 1e-6 if cause == "no room" else 1}))
    if cause != "no room":
        with learned.engine.begin() as db:
            workers.heartbeat(db, "far away", "bulk", 600, "elsewhere")
    assert not read(learned, ranges).exists()
