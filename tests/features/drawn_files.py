"""Simulated files of several pictures."""

import io
from fractions import Fraction

import av
import numpy as np
from PIL import Image


def drawn(seed, size=(96, 64)):
    """A picture of blotches, unlike that of any other seed."""
    blotches = np.random.default_rng(seed).integers(0, 256, (4, 5, 3), np.uint8)
    return Image.fromarray(blotches).resize(size, Image.Resampling.BICUBIC)


def bound(pictures, form="TIFF", **options):
    content = io.BytesIO()
    first, *others = (picture.copy() for picture in pictures)  # Pillow leaves its options on what it saves
    first.save(content, form, save_all=True, append_images=others, **options)
    return content.getvalue()


def filmed(shots, form="mp4", codec="libx264", rate=10, turn=None, **options):
    """`shots` are pictures, each with its seconds. `turn` is the rotation and the flips that a player is to apply."""
    content = io.BytesIO()
    with av.open(content, "w", form) as container:
        stream = container.add_stream(codec, rate=Fraction(rate), options={"threads": "1", **options})
        stream.width, stream.height = shots[0][0].size
        if turn:
            stream.set_display_rotation(*turn)
        number = 0
        for picture, seconds in shots:
            frame = av.VideoFrame.from_image(picture).reformat(format=stream.pix_fmt)
            for _ in range(round(seconds * rate)):
                frame.pts, frame.time_base = number, Fraction(1, rate)
                container.mux(stream.encode(frame))
                number += 1
        container.mux(stream.encode())
    return content.getvalue()


def written_pdf(pages, trailer=b"", more=()):
    """`pages` are each page's own entries, and its content. `more` are objects, numbered from 3."""
    first = 3 + len(more)
    kids = b" ".join(b"%d 0 R" % (first + 2 * number) for number in range(len(pages)))
    objects = [b"<</Type/Catalog/Pages 2 0 R>>", b"<</Type/Pages/Count %d/Kids[%s]>>" % (len(pages), kids), *more]
    for entries, content in pages:
        objects.append(
            b"<</Type/Page/Parent 2 0 R/MediaBox[0 0 200 100]/Contents %d 0 R%s>>" % (len(objects) + 2, entries)
        )
        objects.append(pdf_stream(b"", content))
    file, starts = bytearray(b"%PDF-1.4\n"), []
    for number, body in enumerate(objects, 1):
        starts.append(len(file))
        file += b"%d 0 obj\n%s\nendobj\n" % (number, body)
    table = b"xref\n0 %d\n0000000000 65535 f \n" % (len(objects) + 1) + b"".join(
        b"%010d 00000 n \n" % at for at in starts
    )
    ending = b"trailer\n<</Size %d/Root 1 0 R%s>>\nstartxref\n%d\n%%%%EOF\n" % (len(objects) + 1, trailer, len(file))
    return bytes(file + table + ending)


def pdf_stream(entries, content):
    return b"<<%s/Length %d>>\nstream\n%s\nendstream" % (entries, len(content), content)


def typeset(*pages):
    """A PDF whose pages hold these texts themselves."""
    font = b"/Resources<</Font<</F<</Type/Font/Subtype/Type1/BaseFont/Helvetica>>>>>>"
    return written_pdf([(font, b"BT /F 9 Tf 10 50 Td (%s) Tj ET" % page.encode()) for page in pages])
