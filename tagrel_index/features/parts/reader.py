"""What the reader of each kind of file gives."""

import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

from PIL import Image

from tagrel_index.errors import InputError
from tagrel_index.limits import MAX_PAGES

MILLISECOND = 0.001


class Part(NamedTuple):
    fragment: str
    """Where it is in its file, as an address on the web would say it: `page=3` or `t=12.5`."""
    picture: Image.Image | None
    damage: str | None = None
    """Why there is no picture."""


class Reader:
    """An open file. Making one reads only its header. Pictures are upright sRGB, with a longer side of `size` at most.

    What is wrong with the whole file is raised as an InputError. What is wrong with one part is its `damage`.
    """

    def parts(self, size: int) -> Iterator[Part]:
        """In order, and at least one."""
        raise NotImplementedError

    def picture(self, fragment: str, size: int) -> Image.Image:
        raise NotImplementedError

    def text(self, fragment: str) -> str:
        """The words that the file itself holds for a part."""
        return ""

    def first_picture(self, size: int) -> Image.Image:
        part = next(self.parts(size))
        if part.picture is None:
            raise InputError(part.damage)
        return part.picture

    def close(self) -> None:
        pass


def pages(count: int, picture_of: Callable[[str], Image.Image]) -> Iterator[Part]:
    """Each page is drawn on its own, so that a bad one does not cost the others."""
    for number in range(1, count + 1):
        fragment = f"page={number}"
        try:
            yield Part(fragment, picture_of(fragment))
        except InputError as error:
            yield Part(fragment, None, str(error))


def check_page_count(count: int) -> None:
    if count > MAX_PAGES:
        raise InputError(f"the file has more than {MAX_PAGES:,} pages, which is the limit")


def page_index(fragment: str, count: int) -> int:
    """From 0. The empty fragment stands for the first page."""
    number = int(fragment.removeprefix("page=") or 1)
    if number > count:
        raise InputError(f"the file has no page {number} any more")
    return number - 1


def moment(seconds: float) -> str:
    """The time is rounded up to a millisecond, or a player would show the frame before."""
    milliseconds = max(math.ceil(round(seconds * 1000, 3)), 0)
    return f"t={milliseconds / 1000:.3f}".rstrip("0").rstrip(".")


def earliest_time(fragment: str) -> float:
    """The frame that a moment names is the first one after this time, in seconds."""
    return float(fragment.removeprefix("t=")) - MILLISECOND
