"""Choosing one frame for each scene of a clip or an animation."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
from PIL import Image

from tagrel_index.arrays import Floats
from tagrel_index.errors import InputError
from tagrel_index.limits import MAX_CLIP_HOURS, MAX_SCENES_A_MINUTE

Frame = tuple[float, Image.Image]
"""Its time in seconds, and its picture."""

_CELLS = 16  # on each side of the thumbnail by which frames are compared
_BLANK_CONTRAST = 4  # levels out of 255; a frame with less is plain black, white or grey
_SAME_SCENE = 0.8  # the correlation of two thumbnails, which a fade does not change
# A small thing that moves over a plain ground changes the correlation, but few of the cells.
_CHANGED_LEVELS, _CHANGED_SHARE = 12, 0.2
_CLEARER = 1.15  # a frame with this many times the contrast stands for its scene instead, as after a fade-in


@dataclass
class _Scene:
    began: float
    frame: Frame
    cells: Floats


def scenes(frames: Iterable[Frame]) -> Iterator[Frame]:
    """A frame for each scene. In a minute with too many, the briefest give way. Blank frames begin no scene."""
    minute: list[_Scene] = []
    for scene in _changes(frames):
        if minute and scene.began // 60 > minute[0].began // 60:
            yield from (each.frame for each in _thinned(minute, scene.began))
            minute = []
        minute = [*_thinned(minute, scene.began), scene]
    if minute:
        yield from (each.frame for each in _thinned(minute, ends=np.inf))


def check_duration(seconds: float) -> None:
    if seconds > MAX_CLIP_HOURS * 3600:
        raise InputError(f"it plays for {seconds / 3600:,.1f} hours, and the limit is {MAX_CLIP_HOURS}")


def _thinned(minute: list[_Scene], ends: float) -> list[_Scene]:
    """The scene that leaves the shortest gap is dropped, so those that stay are spread over the minute."""
    if len(minute) <= MAX_SCENES_A_MINUTE:
        return minute
    times = np.array([*(scene.began for scene in minute), ends])
    briefest = 1 + int((times[2:] - times[:-2]).argmin())
    return minute[:briefest] + minute[briefest + 1 :]


def _changes(frames: Iterable[Frame]) -> Iterator[_Scene]:
    """Each scene, once it has ended. Frames that are all blank give the first of them."""
    looks = (_Scene(frame[0], frame, _thumbnail(frame[1])) for frame in frames)
    if (scene := next(looks, None)) is None:
        return
    for look in looks:
        if look.cells.std() < _BLANK_CONTRAST:
            continue
        if scene.cells.std() >= _BLANK_CONTRAST and _differ(scene.cells, look.cells):
            yield scene
            scene = look
        elif look.cells.std() > _CLEARER * scene.cells.std():
            scene.frame, scene.cells = look.frame, look.cells
    yield scene


def _thumbnail(picture: Image.Image) -> Floats:
    return np.asarray(picture.resize((_CELLS, _CELLS), Image.Resampling.BOX), np.float32)


def _differ(before: Floats, now: Floats) -> bool:
    changed = np.abs(before - now).max(axis=-1) > _CHANGED_LEVELS
    return bool(changed.mean() >= _CHANGED_SHARE and np.corrcoef(before.ravel(), now.ravel())[0, 1] < _SAME_SCENE)
