"""A place in a picture."""

import re
from collections.abc import Sequence
from typing import NamedTuple

ORIENTATIONS = range(1, 9)
"""The values of EXIF's Orientation. Each names a way to turn or mirror a picture, and 1 leaves it as it is."""

_DECIMALS = 6  # PostgreSQL's real keeps no more
_LARGEST_DETAIL = 0.85  # of the picture's area
_UNDOING = {6: 8, 8: 6}  # every other orientation undoes itself
_FORM = "a box is xmin,ymin,xmax,ymax in fractions of the picture's width and height, such as 0.1,0.2,0.5,0.6"


class Box(NamedTuple):
    """In fractions of the picture's width and height, from its top left corner."""

    xmin: float
    ymin: float
    xmax: float
    ymax: float

    @classmethod
    def checked(cls, given: str | Sequence[float]) -> "Box":
        """From four numbers, or from them as text, which may be a list of JSON or SQL. Raises ValueError."""
        try:
            edges = re.findall(r'[^\s,;"()\[\]{}]+', given) if isinstance(given, str) else given
            box = cls(*(round(float(edge), _DECIMALS) for edge in edges))
        except (TypeError, ValueError):
            raise ValueError(_FORM) from None
        if not (0 <= box.xmin < box.xmax <= 1 and 0 <= box.ymin < box.ymax <= 1):
            raise ValueError(_FORM)
        return box

    def __str__(self) -> str:
        return ",".join(f"{edge:.6g}" for edge in self)

    @property
    def is_detail(self) -> bool:
        """Whether it points at a part of the picture, and is not nearly all of it."""
        return (self.xmax - self.xmin) * (self.ymax - self.ymin) <= _LARGEST_DETAIL

    def turned(self, orientation: int) -> "Box":
        """The same place, after the picture has been turned as this orientation says."""
        xmin, ymin, xmax, ymax = self
        if orientation >= 5:
            xmin, ymin, xmax, ymax = ymin, xmin, ymax, xmax
        if orientation in (2, 3, 6, 7):
            xmin, xmax = 1 - xmax, 1 - xmin
        if orientation in (3, 4, 7, 8):
            ymin, ymax = 1 - ymax, 1 - ymin
        return Box(xmin, ymin, xmax, ymax)

    def turned_back(self, orientation: int) -> "Box":
        """The same place, before the picture was turned as this orientation says."""
        return self.turned(_UNDOING.get(orientation, orientation))
