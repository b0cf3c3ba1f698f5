"""A file that is overwritten under its location gets the results of its new picture."""

import os

import pytest

from tagrel_index.pipeline import locations
from tagrel_index.pipeline.steps import recheck
from tagrel_index.store.attach import attachments
from tagrel_index.store.database.connection import autocommit
from tests.service import colour_image


def six_hours_later(service):
    service.sql("update tagrel.counters set value = value - 6 * 3600 - 1 where name = 'files_checked_at'")
    with autocommit(service.engine) as db:
        attachments.watch(db)
    service.settle()


def vectors(service):
    return dict(service.sql("select key, revision from tagrel.images join tagrel.vectors on image_id = id"))


@pytest.fixture
def photos(colour_service, tmp_path):
    """The files red, green and blue, of the same size, which are images by their location."""
    colour_service.sql("select tagrel.allow_root(:root)", root=str(tmp_path))
    for colour in ("red", "green", "blue"):
        (tmp_path / colour).write_bytes(colour_image(colour).ljust(20_000, b"\0"))
        colour_service.sql("select tagrel.add_image(:key, :uri)", key=colour, uri=str(tmp_path / colour))
    colour_service.settle()
    return colour_service


def test_only_a_changed_file_is_read_again_even_if_it_keeps_its_size_and_time(photos, tmp_path, monkeypatch):
    monkeypatch.setattr(recheck, "IMAGES_AT_ONCE", 2)
    before = vectors(photos)
    status = (tmp_path / "blue").stat()
    (tmp_path / "blue").write_bytes((tmp_path / "red").read_bytes())
    os.utime(tmp_path / "blue", ns=(status.st_atime_ns, status.st_mtime_ns))
    (tmp_path / "green").unlink()
    read, open_file = set(), locations.open_file
    monkeypatch.setattr(locations, "open_file", lambda path: read.add(path.name) or open_file(path))
    six_hours_later(photos)
    assert (vectors(photos), read) == (before | {"blue": before["red"]}, {"blue"})
    assert photos.sql("table tagrel.failures") == []


def test_a_file_that_is_only_touched_is_not_described_again(photos, tmp_path):
    (tmp_path / "red").touch()
    six_hours_later(photos)
    assert photos.value("select started from tagrel.job_status where kind = 'describe'") == 3


def test_a_file_that_is_damaged_and_then_mended_stops_being_a_failure(photos, tmp_path):
    before, sound = vectors(photos), (tmp_path / "red").read_bytes()
    for content, failures in (b"half a picture", ["red"]), (sound, []):
        (tmp_path / "red").write_bytes(content)
        six_hours_later(photos)
        assert (photos.column("select image_key from tagrel.failures"), vectors(photos)) == (failures, before)


def test_comparing_an_attached_table_looks_at_its_files(photos, tmp_path):
    photos.sql("create table photos as select 'row' as id, cast(:uri as text) as path", uri=str(tmp_path / "blue"))
    photos.sql("select tagrel.attach('photos', 'id', 'path')")
    photos.settle()
    (tmp_path / "blue").write_bytes(colour_image("red"))
    photos.sql("select tagrel.compare_attached()")
    photos.settle()
    assert vectors(photos)["row"] == vectors(photos)["red"]
