"""Text search from SQL. The model is simulated: it reads a colour's name as a picture of that colour."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from sqlalchemy import text
from sqlalchemy.exc import DBAPIError

from tagrel_index.features.decoding import decode
from tagrel_index.store.database.connection import autocommit
from tagrel_index.store.inputs import feature_sets
from tests.service import COLOURS, colour_image, eventually


@pytest.fixture
def reader(trained):
    with trained.engine.connect() as db:
        features = trained.bench.features(feature_sets.active(db))
    pictures = {colour: features.describe(decode(colour_image(colour, 99))) for colour in COLOURS}
    features.has_names = True
    features.embed_names = lambda texts: np.array([pictures.get(each, 0 * pictures["red"]) for each in texts])
    return trained


def read_text(service, phrase, seconds=60):
    with autocommit(service.engine) as db:
        db.execute(text("call tagrel.read_text(:phrase, :seconds)"), {"phrase": phrase, "seconds": seconds})


def test_read_text_waits_for_a_worker_and_search_text_says_when_it_is_needed(reader):
    search = "select image_key from tagrel.search_text('yellow', 5, :among)"
    with pytest.raises(DBAPIError, match=r"call tagrel.read_text\('yellow'\)"):
        reader.sql(search, among=None)
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(read_text, reader, " yellow ")
        eventually(reader.step)
        waiting.result()
    assert [key.split("/")[0] for key in reader.column(search, among=None)] == ["yellow"] * 5
    assert reader.column(search, among=["blue/1", "yellow/2"]) == ["yellow/2", "blue/1"]
    reader.sql("call tagrel.read_text('yellow')")  # a known phrase needs no commit


def test_read_text_says_why_it_cannot(reader):
    with pytest.raises(DBAPIError, match="no worker has read"):
        read_text(reader, "mauve", seconds=0)
    reader.settle()
    for phrase, cause in {"mauve": "cannot read 'mauve'", " ": "give a phrase", "a" * 501: "give a phrase"}.items():
        with pytest.raises(DBAPIError, match=cause):
            read_text(reader, phrase)
