import pytest

from tests.pipeline.loading import load, load_rows
from tests.service import colour_folder


@pytest.fixture
def photos(tmp_path):
    colour_folder(tmp_path / "photos")
    return tmp_path / "photos"


@pytest.fixture
def indexed(colour_service, photos):
    load(colour_service, photos)
    load_rows(colour_service, "tags", (photos.parent / "photos-tags.csv").read_text())
    colour_service.settle()
    return colour_service
