"""Reading the file behind an image, be that a photo, a page or a scene."""

import io
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from typing import IO, Self

from PIL import Image
from sqlalchemy import Connection

from tagrel_index.errors import InputError
from tagrel_index.features.parts.files import HEAD_BYTES, is_pdf, open_reader
from tagrel_index.features.parts.reader import Reader
from tagrel_index.pipeline import locations
from tagrel_index.store.inputs import images
from tagrel_index.store.inputs.images import Source


class Originals:
    """The last file stays open, so that its pages share one reading. Every method may raise InputError."""

    def __init__(self, db: Connection) -> None:
        self._db = db
        self._open = ExitStack()
        self._files: dict[int, tuple[IO[bytes], str]] = {}
        self._reader: Reader | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._open.close()
        self._files, self._reader = {}, None

    def picture(self, source: Source, size: int) -> Image.Image:
        """Upright sRGB, with a longer side of `size` at most."""
        with self.reader(source) as reader:
            return reader.picture(source.fragment, size) if source.fragment else reader.first_picture(size)

    def text(self, source: Source) -> str:
        """The words that a PDF itself holds for a page."""
        if not self.is_pdf(source):
            return ""
        with self.reader(source) as reader:
            return reader.text(source.fragment)

    def is_pdf(self, source: Source) -> bool:
        with self._file(source) as file:
            return is_pdf(file.read(HEAD_BYTES))

    def digest(self, source: Source) -> bytes:
        with self._file(source) as file:
            return locations.digest_of(file)

    @contextmanager
    def reader(self, source: Source) -> Iterator[Reader]:
        with self._file(source) as file:
            if self._reader is None:
                self._reader = self._open.enter_context(closing(open_reader(file)))
            yield self._reader

    @contextmanager
    def _file(self, source: Source) -> Iterator[IO[bytes]]:
        """The file stands at its start."""
        file_id = source.file_id or source.id
        if file_id not in self._files:
            self.__exit__()
            self._files[file_id] = self._opened(source)
        file, location = self._files[file_id]
        with locations.explaining_failures(location):
            file.seek(0)
            yield file

    def _opened(self, source: Source) -> tuple[IO[bytes], str]:
        found = images.sources(self._db, [source.file_id]) if source.file_id else [source]
        if not (found and found[0].has_pixels):
            raise InputError("its file has no bytes and no location any more")
        [whole] = found
        if whole.has_content:
            return io.BytesIO(images.content(self._db, whole.id)), ""
        return self._open.enter_context(locations.opened(self._db, whole.uri or "")), whole.uri or ""
