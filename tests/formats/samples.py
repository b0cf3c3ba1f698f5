"""Metadata blocks and image files that tests put together themselves."""

import io

import numpy as np
import tifffile
from PIL import Image

from tagrel_index.formats.companions import companions_of
from tagrel_index.formats.options import ReadOptions
from tagrel_index.formats.photos.sidecars import Draft


def write_sidecar(image, tags, naming="append", suspects=None, scores=None):
    """Write one image's sidecar as an export does. Returns its path, or None if there is no such file afterwards."""
    draft = Draft.for_image(image, companions_of(image), naming, ReadOptions())
    draft.save(tags, suspects, scores)
    return draft.path if draft.path.exists() else None


def xmp(flat=None, lightroom=None, digikam=None, creator=None, more=""):
    """A packet with the lists that are given. An empty list is written too."""
    lists = {"dc:subject": flat, "lr:hierarchicalSubject": lightroom, "dk:TagsList": digikam, "dc:creator": creator}
    body = "".join(
        f"<{name}><rdf:Bag>{''.join(f'<rdf:li>{item}</rdf:li>' for item in items)}</rdf:Bag></{name}>"
        for name, items in lists.items()
        if items is not None
    )
    return (
        '<x:xmpmeta xmlns:x="adobe:ns:meta/"><rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#">'
        '<rdf:Description xmlns:dc="http://purl.org/dc/elements/1.1/" xmlns:lr="http://ns.adobe.com/lightroom/1.0/" '
        'xmlns:xmp="http://ns.adobe.com/xap/1.0/" xmlns:photoshop="http://ns.adobe.com/photoshop/1.0/" '
        f'xmlns:dk="http://www.digikam.org/ns/1.0/">{body}{more}</rdf:Description></rdf:RDF></x:xmpmeta>'
    ).encode()


def iptc_resource(*keywords):
    fields = b"".join(b"\x1c\x02\x19" + len(word).to_bytes(2) + word for word in keywords)
    return b"8BIM\x04\x04\0\0" + len(fields).to_bytes(4) + fields


def iptc(*keywords):
    """A JPEG segment with IPTC keywords and no charset marker."""
    block = b"Photoshop 3.0\0" + iptc_resource(*keywords)
    return b"\xff\xed" + (len(block) + 2).to_bytes(2) + block


def dng(sensor, preview=None, orientation=1, packet=None, compression="jpeg"):
    """A simulated raw file: `sensor` seen through a Bayer filter, after a first page that holds `preview`."""
    light = (np.asarray(sensor) / 255) ** 2.2 * 65535
    mosaic = light[..., 1].astype(np.uint16)
    mosaic[::2, ::2], mosaic[1::2, 1::2] = light[::2, ::2, 0], light[1::2, 1::2, 2]
    xyz_to_srgb = (32406, -15372, -4986, -9689, 18758, 415, 557, -2040, 10570)
    camera = [
        (271, "s", 0, "Simulated"),
        (272, "s", 0, "Camera"),
        (274, "H", 1, orientation),
        (50706, "B", 4, (1, 4, 0, 0)),
        (50721, "2i", 9, [part for value in xyz_to_srgb for part in (value, 10_000)]),
        (50728, "2I", 3, (1, 1) * 3),
        *([(700, "B", len(packet), packet)] if packet else []),
    ]
    pattern = [(33421, "H", 2, (2, 2)), (33422, "B", 4, (0, 1, 1, 2))]
    content = io.BytesIO()
    with tifffile.TiffWriter(content) as tiff:
        if preview:
            layout = {"subfiletype": 1, "subifds": 1, "rowsperstrip": 4096, "compression": compression}
            tiff.write(np.asarray(preview), photometric="rgb", extratags=camera, metadata=None, **layout)
        tiff.write(mosaic, photometric="cfa", extratags=pattern + ([] if preview else camera), metadata=None)
    return content.getvalue()


def raw_file(path, packet=None):
    picture = Image.new("RGB", (320, 240), "red")
    path.write_bytes(dng(picture, picture, packet=packet))
    return path
