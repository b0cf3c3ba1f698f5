"""A tag that SQL accepts comes back from every export."""

import io

import pytest

from tagrel_index.formats.photos.keywords import read_keywords
from tagrel_index.formats.photos.sidecars import remove_machine_tags
from tagrel_index.formats.tables.output import write_rows
from tagrel_index.formats.xmp.document import same
from tests.formats.samples import write_sidecar

CONTROLS = [*range(1, 32), *range(127, 160), 0xFFFE, 0xFFFF]
TAGS = [*(f"n{code}{chr(code)}b" for code in CONTROLS), "\x01", "_x0001_", "_x005F_", "_x0002\x03", "_x0041_"]


@pytest.mark.parametrize("form", ["csv", "json", "jsonl"])
def test_an_exported_table_is_imported_again(read, form):
    buffer = io.StringIO()
    write_rows(("image", "tag"), [("a\x01.jpg", tag) for tag in TAGS], buffer, form)
    found = read("tags", buffer.getvalue().encode())
    # The controls that are white space become a space, which is the same tag.
    assert [row[:2] for row in found] == [("a\x01.jpg", " ".join(tag.split())) for tag in TAGS]


def test_a_sidecar_gives_them_back_as_machine_tags(photo):
    image = photo()
    sidecar = write_sidecar(image, TAGS, suspects=["odd\x1b"], scores={"odd\x1b": 0.5})
    written, found = sidecar.read_bytes(), read_keywords(image)
    assert (found.machine_tags, found.tags, found.rejected) == (TAGS, [], [])
    assert write_sidecar(image, TAGS).read_bytes() == written
    sidecar.write_bytes(written.replace(b"<rdf:li>tagrel|n27_x001B_b</rdf:li>", b""))
    assert list(map(same, read_keywords(image).rejected)) == ["n27\x1bb"]
    assert remove_machine_tags(image)
    assert not sidecar.exists()
