"""The pages of a PDF, through PDFium.

Its form environment is never started. Without that it runs no script and follows no link, so it reads only this file.
"""

import math
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import IO, Any

import pypdfium2 as pdfium
from PIL import Image

from tagrel_index.errors import InputError
from tagrel_index.features.decoding import check_pixel_count, refusing_damage
from tagrel_index.features.parts.reader import Part, Reader, check_page_count, page_index, pages

_ONE_THREAD = threading.RLock()  # PDFium may not be called from two threads at once, even for two files
_ENCRYPTED = (pdfium.raw.FPDF_ERR_PASSWORD, pdfium.raw.FPDF_ERR_SECURITY)


class Pdf(Reader):
    def __init__(self, file: IO[bytes]) -> None:
        with _ONE_THREAD:
            try:
                self._document = pdfium.PdfDocument(file)
            except pdfium.PdfiumError as error:
                if error.err_code in _ENCRYPTED:
                    raise InputError("the PDF is encrypted; save a copy without the password") from None
                raise InputError("the PDF is damaged or cut short, or has no page") from None
            self._count = len(self._document)
            try:
                check_page_count(self._count)
            except InputError:
                self.close()
                raise

    def parts(self, size: int) -> Iterator[Part]:
        return pages(self._count, lambda fragment: self.picture(fragment, size))

    def picture(self, fragment: str, size: int) -> Image.Image:
        """A page has no pixels of its own, so its longer side is always `size`."""
        with self._page(fragment) as page:
            embedded = list(page.get_objects([pdfium.raw.FPDF_PAGEOBJ_IMAGE]))
            with refusing_damage():
                check_pixel_count(max((math.prod(image.get_px_size()) for image in embedded), default=0))
            # PDFium rounds the sides up.
            with closing(page.render(scale=(size - 0.5) / max(page.get_size()))) as bitmap:
                picture: Image.Image = bitmap.to_pil().convert("RGB")
            if embedded and picture.getcolors(1):
                # PDFium leaves out a scan that it cannot decode, and says so only when it is asked for that scan.
                embedded[0].get_bitmap().close()
        return picture

    def text(self, fragment: str) -> str:
        with self._page(fragment) as page:
            return "\n".join(page.get_textpage().get_text_bounded().splitlines())

    def properties(self) -> dict[str, str]:
        """Title, Subject, Keywords, Author and the like."""
        with _ONE_THREAD:
            return dict(self._document.get_metadata_dict(skip_empty=True))

    def close(self) -> None:
        with _ONE_THREAD:
            self._document.close()

    @contextmanager
    def _page(self, fragment: str) -> Iterator[Any]:
        try:
            with _ONE_THREAD, closing(self._document[page_index(fragment, self._count)]) as page:
                yield page
        except (pdfium.PdfiumError, ValueError, ZeroDivisionError) as error:
            raise InputError(f"the page is damaged: {error}") from error
