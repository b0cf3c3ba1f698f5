"""Choosing one frame for each scene of a clip or an animation."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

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
_STILL_LEVELS = 2  # a cell that changes no more is part of a black bar or a frame, and is left out
# Movement changes a picture too. It begins a scene only after some seconds, and a cut does so at once. At a cut the
# colours change by some levels, or the correlation with the frame before jumps down from that of a calm picture.
_SECONDS_OF_MOVEMENT = 4
_OTHER_COLOURS = 11
_CALM, _JUMP = 0.9, 0.6
_NEXT_MOMENT = 0.45  # seconds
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
    before, was_calm = replace(scene), False
    for look in looks:
        if look.cells.std() < _BLANK_CONTRAST:
            continue
        if scene.cells.std() < _BLANK_CONTRAST:
            scene.frame, scene.cells = look.frame, look.cells
        elif _differ(scene.cells, look.cells) and (
            look.began - scene.began >= _SECONDS_OF_MOVEMENT or _is_cut(before, look, was_calm)
        ):
            yield scene
            scene = replace(look)
        elif look.cells.std() > _CLEARER * scene.cells.std() and not _differ(scene.cells, look.cells):
            scene.frame, scene.cells = look.frame, look.cells
        before, was_calm = look, _likeness(before.cells, look.cells) > _CALM
    yield scene


def _is_cut(before: _Scene, now: _Scene, was_calm: bool) -> bool:
    """Whether the change from one frame to the next is more than movement."""
    if now.began - before.began > _NEXT_MOMENT:
        return True  # what happened between the two is unknown
    if not _differ(before.cells, now.cells):
        return False
    levels_before, levels_now = (np.sort(look.cells.reshape(-1, 3), axis=0) for look in (before, now))
    has_other_colours = np.abs(levels_before - levels_now).mean() > _OTHER_COLOURS
    return bool(has_other_colours or (was_calm and _likeness(before.cells, now.cells) < _JUMP))


def _thumbnail(picture: Image.Image) -> Floats:
    return np.asarray(picture.resize((_CELLS, _CELLS), Image.Resampling.BOX), np.float32)


def _differ(before: Floats, now: Floats) -> bool:
    changed = np.abs(before - now).max(axis=-1) > _CHANGED_LEVELS
    return bool(changed.mean() >= _CHANGED_SHARE and _likeness(before, now) < _SAME_SCENE)


def _likeness(one: Floats, other: Floats) -> float:
    """The correlation of their colours, or that of their shapes if it is less. A tint raises only the first."""
    moves = np.abs(one - other).max(axis=-1) > _STILL_LEVELS
    if moves.mean() < _CHANGED_SHARE:
        return 1
    one, other = one[moves], other[moves]
    pairs = [(one, other), (one - one.mean(axis=0), other - other.mean(axis=0))]
    varied = [pair for pair in pairs if min(cells.std() for cells in pair) >= _BLANK_CONTRAST]
    return min((float(np.corrcoef(first.ravel(), second.ravel())[0, 1]) for first, second in varied), default=1)
