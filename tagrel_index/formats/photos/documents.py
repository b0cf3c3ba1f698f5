"""The metadata inside PDFs and clips, as XMP packets."""

import mmap
import re
from contextlib import closing, suppress
from typing import IO

from tagrel_index.errors import InputError
from tagrel_index.formats.iso_boxes import boxes
from tagrel_index.formats.xmp.document import Packet

_PACKET = re.compile(rb"<x:xmpmeta.{1,1000000}?</x:xmpmeta>", re.DOTALL)
_OF_THE_PDF = re.compile(rb"ns\.adobe\.com/pdf/|application/pdf")  # the photos inside it may have packets of their own
_UNPRINTABLE = re.compile(r"[\0-\x1f\ud800-\udfff\ufffe\uffff]")  # some programs end each property with NUL
_PROPERTIES = {"Title": "dc:title", "Subject": "dc:description", "Author": "dc:creator"}


def pdf_packets(file: IO[bytes], data: mmap.mmap) -> list[bytes]:
    """Its newest XMP, since an edit is appended to a PDF, and then its older document properties."""
    from tagrel_index.features.parts.pdf import Pdf

    properties = {}
    with suppress(InputError), closing(Pdf(file)) as pdf:  # decoding is what reports a damaged file
        properties = {name: _UNPRINTABLE.sub(" ", text).strip() for name, text in pdf.properties().items()}
    older = Packet()
    older.add("dc:subject", filter(str.strip, re.split("[,;]", properties.get("Keywords", ""))))
    for name in properties.keys() & _PROPERTIES.keys():
        older.add(_PROPERTIES[name], [properties[name]])
    own = [packet[0] for packet in _PACKET.finditer(data) if _OF_THE_PDF.search(packet[0])]
    return [*own[-1:], older.to_bytes()]


def clip_packets(file: IO[bytes], data: mmap.mmap) -> list[bytes]:
    """MP4 has its XMP in a box of its own, and QuickTime inside the movie's."""
    found = (
        _PACKET.search(data, file.tell(), file.tell() + length)
        for kind, length in boxes(file)
        if kind in (b"uuid", b"moov")
    )
    return [packet[0] for packet in found if packet]
