"""Copies of simulated pictures are grouped, and look-alikes are not."""

import io

import numpy as np
import pytest
from PIL import Image, ImageDraw

from benchmarks.duplicates import precision_and_recall
from benchmarks.planted import KINDS, planted_copy
from tagrel_index.evidence.sources import fold_groups
from tagrel_index.store.inputs import feature_sets

ADD = "select tagrel.add_image(:key, content => :content, item => :item)"


def shirt(colour, badge=None):
    """A simulated product photo, always in the same pose."""
    image = Image.new("RGB", (180, 240), "white")
    draw = ImageDraw.Draw(image)
    draw.ellipse((70, 20, 110, 66), "tan")
    draw.polygon([(55, 66), (125, 66), (155, 120), (130, 125), (128, 205), (52, 205), (50, 125), (25, 120)], colour)
    if badge:
        draw.rectangle((95, 90, 112, 107), badge)
    saved = io.BytesIO()
    image.save(saved, "PNG")
    return saved.getvalue()


def groups(service):
    return service.column(
        "select array_agg(image_key order by image_key) from tagrel.duplicates group by group_id order by 1"
    )


def test_copies_are_grouped_share_a_fold_and_leave_when_they_change(colour_service, client_of):
    service, rng = colour_service, np.random.default_rng(0)
    shirts = {"navy": shirt("navy"), "badge": shirt("navy", "gold"), "green": shirt("darkgreen"), "red": shirt("red")}
    for key, content in shirts.items():
        service.sql(ADD, key=key, content=content, item="one" if key in ("navy", "red") else None)
    service.settle()
    assert groups(service) == []
    for kind in KINDS:
        service.sql(ADD, key=f"navy {kind}", content=planted_copy(shirts["navy"], kind, rng), item=None)
    service.sql(ADD, key="green again", content=shirts["green"], item=None)
    service.settle()
    navy = sorted(["navy", *(f"navy {kind}" for kind in KINDS)])
    assert groups(service) == [["green", "green again"], navy]
    assert [group["images"] for group in client_of(service).get("/api/v1/duplicates?key=navy").json()["results"]] == [
        navy
    ]
    assert [row["image"] for row in service.table("duplicates", "green")] == ["green", "green again"]

    with service.engine.connect() as db:
        loaded = service.bench.collections.load(db, feature_sets.active(db), None, [])
    folds = dict(
        zip(service.column("select key from tagrel.images order by id"), fold_groups(loaded.collection), strict=True)
    )
    assert {key for key in folds if folds[key] == folds["navy"]} == {*navy, "red"}

    service.sql(ADD, key="green again", content=shirt("orange"), item=None)
    service.sql("delete from tagrel.images where key = 'navy'")
    service.settle()
    assert groups(service) == [navy[1:]]


@pytest.mark.slow
@pytest.mark.parametrize("name", ["fashion", "mirflickr"])
def test_planted_copies_of_real_photos_are_found(colour_service, shared_data, name):
    figures = precision_and_recall(colour_service, shared_data / name / "uploads", photos=600, planted=120)
    assert figures["precision"] >= 0.95
    assert figures["recall"] >= 0.9
