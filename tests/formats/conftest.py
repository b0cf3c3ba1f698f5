import shutil
import subprocess

import pytest
from PIL import Image

from tagrel_index.formats.labels.records import ReadOptions, read_records


@pytest.fixture(scope="session")
def read(tmp_path_factory):
    """Save some content, and give its records as plain tuples."""
    folder = tmp_path_factory.mktemp("tables")

    def read(kind, content, name="data.csv", **options):
        path = folder / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return [(record.image, *record.values) for record in read_records(kind, str(path), ReadOptions(**options))]

    return read


@pytest.fixture
def photo(tmp_path):
    def photo(name="a.jpg", **metadata):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.new("RGB", (16, 16), "red").save(path, **metadata)
        return path

    return photo


@pytest.fixture(scope="session")
def exiftool():
    if not shutil.which("exiftool"):
        pytest.skip("exiftool, the independent reader and writer of metadata, is not installed")

    def exiftool(*arguments):
        command = ["exiftool", "-q", "-overwrite_original", *map(str, arguments)]
        return subprocess.run(command, check=True, capture_output=True, text=True).stdout

    return exiftool
